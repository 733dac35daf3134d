#include "app/gui/MainWindow.h"

#include "app/gui/Layout.h"
#include "app/gui/Pages.h"
#include "app/gui/StatusBar.h"
#include "app/gui/Style.h"
#include "app/gui/plans/RulesPanel.h"
#include "app/gui/projects/WelcomePage.h"
#include "app/gui/remote/EngineButton.h"
#include "app/gui/tree/Lane.h"
#include "app/gui/tree/TreePanel.h"

#include <QCloseEvent>
#include <QDir>
#include <QMimeData>
#include <QSplitter>
#include <QToolBar>

namespace halfwise {
namespace {

/// Empty unless the drag holds one file or folder of this machine.
QString droppedPath(const QDropEvent& event)
{
    const QList<QUrl> urls = event.mimeData()->urls();
    return urls.size() == 1 ? urls[0].toLocalFile() : QString();
}

} // namespace

MainWindow::MainWindow(QWidget* parent)
    : QMainWindow(parent), m_pages(new Pages(m_document, m_workflow, m_scan)),
      m_menus(*this, m_document, m_workflow, m_prompts, *m_pages, m_recents)
{
    setWindowIcon(applicationIcon());
    m_screens->addWidget(new WelcomePage(m_workflow, m_prompts, m_recents, m_recovery));
    m_screens->addWidget(buildWorkspace());
    auto* centre = new QWidget;
    auto* layout = new QVBoxLayout(centre);
    layout->setContentsMargins(6, 4, 6, 0);
    layout->addWidget(m_messages);
    layout->addWidget(m_screens, 1);
    setCentralWidget(centre);
    setStatusBar(new StatusBar(m_document, m_workflow.jobs()));
    statusBar()->addPermanentWidget(new EngineButton(m_document, m_workflow));
    for (QWidget* part : centre->findChildren<QWidget*>()) // a field would take a dropped file for its name
        part->setAcceptDrops(qobject_cast<Lane*>(part) != nullptr);
    setAcceptDrops(true);
    m_menus.claimKeysFrom(*centre);
    restoreLayout(*this);
    connectMessages();
    showWelcome(true);
    showTitle();

    connect(&m_menus, &Menus::welcomeToggled, this, [this] { showWelcome(m_screens->currentIndex() != 0); });
    connect(&m_document, &Document::opened, this, [this] { showWelcome(false); });
    for (const auto change : {&Document::opened, &Document::saved})
        connect(&m_document, change, this, &MainWindow::showTitle);
    connect(&m_document.undoStack(), &QUndoStack::indexChanged, this, &MainWindow::showTitle);
    connect(&m_document.undoStack(), &QUndoStack::cleanChanged, this, &MainWindow::showTitle);
}

MainWindow::~MainWindow()
{
    m_workflow.jobs().cancel(); // the scan of the weights may be waiting for an export to let go of their file
    m_pages->disconnect();
    m_document.undoStack().disconnect();
    delete takeCentralWidget(); // the panels show the document, so they go before it does
}

QWidget* MainWindow::buildWorkspace()
{
    auto* tree = new TreePanel(m_document, m_scan);
    auto* rules = new RulesPanel(m_document);
    auto* left = new QSplitter(Qt::Vertical);
    left->addWidget(tree);
    left->addWidget(rules);
    left->setSizes({8200, 1800});

    auto* lanes = new QWidget;
    auto* row = new QHBoxLayout(lanes);
    row->setContentsMargins({});
    for (const LaneStyle& lane : kLanes)
        row->addWidget(new Lane(m_document, lane), 1);
    auto* right = new QSplitter(Qt::Vertical);
    right->addWidget(lanes);
    right->addWidget(m_pages);
    right->setSizes({1700, 8300});

    auto* both = new QSplitter;
    both->addWidget(left);
    both->addWidget(right);
    both->setSizes({3900, 6100});
    both->setFocusProxy(tree);
    for (QSplitter* splitter : {left, right, both}) {
        splitter->setChildrenCollapsible(false);
        splitter->setHandleWidth(6);
    }

    connect(&m_workflow.jobs(), &JobRunner::busyChanged, both, [this, both] {
        both->setEnabled(!m_workflow.isOpening());
        m_menus.toolBar().setEnabled(!m_workflow.isOpening());
    });
    connect(&m_menus, &Menus::filterWanted, tree, &TreePanel::focusFilter);
    connect(&m_menus, &Menus::newRuleWanted, rules, &RulesPanel::focusNewRule);
    connect(m_pages, &Pages::plotSaveRequested, &m_prompts, &Prompts::askToSavePlot);
    connect(m_pages, &Pages::sourceRequested, this, [this] {
        if (m_workflow.acceptsJobs() && !m_workflow.attachOwnModel())
            m_prompts.sources().askForCode();
    });
    return both;
}

void MainWindow::connectMessages()
{
    m_messages->setObjectName("messages");
    const auto show = [this](const QString& text, Severity severity, const QString& actionName = {},
                             const std::function<void()>& action = {}) {
        m_showsFailure = severity == Severity::Error;
        m_messages->display(text, severityColor(severity), actionName, action);
    };
    connect(&m_workflow, &Workflow::succeeded, this, [this](const QString& text) {
        m_showsFailure = false;
        m_messages->display(text, successColor());
    });
    connect(&m_workflow, &Workflow::failed, this, [=](const QString& text) { show(text, Severity::Error); });
    connect(&m_workflow, &Workflow::noted, this, [=](const QString& text) { show(text, Severity::Note); });
    connect(&m_workflow, &Workflow::warned, this, [=](const QString& text) { show(text, Severity::Warning); });
    connect(&m_workflow, &Workflow::offered, this, show);
    connect(&m_workflow, &Workflow::stopped, this,
            [=, this](const QString& text, const QString& retryName, const std::function<void()>& retry) {
                show(text, Severity::Error, retryName, retry);
                m_showsFailure = false; // its way on has to stay
            });
    connect(&m_workflow.jobs(), &JobRunner::busyChanged, this, [this](bool busy) {
        // What starts by itself must not take away what the user has yet to read.
        const bool isAsked = !m_workflow.isAttaching() && !m_workflow.isRunningUnasked();
        if (busy && isAsked)
            m_messages->hide();
    });
    connect(&m_document, &Document::planChanged, this, [this] {
        if (m_showsFailure)
            m_messages->hide();
    });
}

void MainWindow::showWelcome(bool isShown)
{
    m_menus.toolBar().setVisible(!isShown);
    if (m_screens->currentIndex() == (isShown ? 0 : 1))
        return;
    m_screens->setCurrentIndex(isShown ? 0 : 1);
    m_screens->currentWidget()->setFocus();
}

void MainWindow::showTitle()
{
    const QString& file = m_document.projectFile();
    QString name = file.isEmpty() ? m_document.title() : tr("%1 (%2)").arg(file.section('/', -1), m_document.title());
    setWindowTitle(m_document.tree() ? tr("%1[*] – Halfwise").arg(name.replace("[*]", "[*][*]"))
                                     : QStringLiteral("Halfwise"));
    setWindowModified(m_document.tree() && m_document.hasUnsavedPlans());
}

void MainWindow::closeEvent(QCloseEvent* event)
{
    if (m_mayClose || m_prompts.unsavedWork().isEmpty()) {
        saveLayout(*this);
        return;
    }
    event->ignore();
    m_prompts.afterConsent([this] {
        m_mayClose = true;
        close();
    });
}

void MainWindow::dragEnterEvent(QDragEnterEvent* event)
{
    if (!droppedPath(*event).isEmpty() && m_workflow.acceptsJobs()) {
        event->setDropAction(Qt::CopyAction); // after a move, the other program would delete the file
        event->accept();
    }
}

void MainWindow::dropEvent(QDropEvent* event)
{
    event->setDropAction(Qt::CopyAction);
    event->accept();
    m_prompts.openPath(QDir::cleanPath(droppedPath(*event)));
}

} // namespace halfwise
