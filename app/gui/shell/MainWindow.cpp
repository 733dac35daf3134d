#include "app/gui/shell/MainWindow.h"

#include "app/gui/data/DataPanel.h"
#include "app/gui/lanes/Lane.h"
#include "app/gui/remote/EngineButton.h"
#include "app/gui/setup/SetUpBar.h"
#include "app/gui/shell/Layout.h"
#include "app/gui/shell/StatusBar.h"
#include "app/gui/shell/ToolBar.h"
#include "app/gui/shell/Workspace.h"
#include "app/gui/welcome/WelcomePage.h"
#include "app/gui/widgets/NextStep.h"
#include "app/gui/widgets/Style.h"

#include <QCloseEvent>

namespace halfwise {
namespace {

QColor colorOf(Message::Kind kind)
{
    using enum Message::Kind;
    return kind == Success ? successColor()
                           : severityColor(kind == Failure   ? Severity::Error
                                           : kind == Warning ? Severity::Warning
                                                             : Severity::Note);
}

} // namespace

MainWindow::MainWindow(QWidget* parent)
    : QMainWindow(parent), m_workspace(new Workspace(m_state, m_controllers, m_scan)),
      m_menus(*this, m_state, m_controllers, m_prompts, *m_workspace, m_recents),
      m_toolBar(new ToolBar(*this, m_state, m_controllers.plans, m_workspace->pages()))
{
    setWindowIcon(applicationIcon());
    m_screens->addWidget(buildWelcomePage());
    m_screens->addWidget(m_workspace);
    addToolBar(m_toolBar);
    auto* centre = new QWidget;
    auto* layout = new QVBoxLayout(centre);
    layout->setContentsMargins(6, 4, 6, 0);
    layout->addWidget(new SetUpBar(m_state.settings));
    layout->addWidget(m_messages);
    layout->addWidget(m_screens, 1);
    setCentralWidget(centre);
    setStatusBar(new StatusBar(m_state.model, m_state.plan, m_controllers.jobs, m_controllers.files));
    statusBar()->addPermanentWidget(new EngineButton(m_state.model, m_state.settings, m_controllers.engine));
    for (QWidget* part : centre->findChildren<QWidget*>()) // a field would take a dropped file for its name
        part->setAcceptDrops(qobject_cast<Lane*>(part) || qobject_cast<DataPanel*>(part));
    setAcceptDrops(true);
    m_menus.claimKeysFrom(*centre);
    restoreLayout(*this, *m_workspace);
    connectWorkspace();
    connectMessages();
    showWelcome(true);
    showTitle();

    connect(&m_menus, &Menus::welcomeToggled, this, [this] { showWelcome(m_screens->currentIndex() != 0); });
    connect(&m_state.model, &ModelState::opened, this, [this] { showWelcome(false); });
    connect(&m_state.model, &ModelState::opened, this, &MainWindow::showTitle);
    connect(&m_state.project, &ProjectState::saved, this, &MainWindow::showTitle);
    connect(&m_state.plan.undoStack(), &QUndoStack::indexChanged, this, &MainWindow::showTitle);
    connect(&m_state.plan.undoStack(), &QUndoStack::cleanChanged, this, &MainWindow::showTitle);
}

MainWindow::~MainWindow()
{
    m_controllers.jobs.cancel(); // the scan of the weights may be waiting for an export to let go of their file
    m_workspace->pages().disconnect();
    delete m_toolBar;
    m_state.plan.undoStack().disconnect();
    delete takeCentralWidget(); // the panels refer to the state, so they are destroyed first
}

QWidget* MainWindow::buildWelcomePage()
{
    auto* page = new WelcomePage(m_controllers.opening, m_recents, m_recovery);
    connect(page, &WelcomePage::pathChosen, &m_prompts, &Prompts::openPath);
    connect(page, &WelcomePage::exampleChosen, &m_prompts, &Prompts::openExample);
    connect(page, &WelcomePage::recentChosen, &m_prompts, &Prompts::openRecent);
    connect(page, &WelcomePage::fileDialogWanted, &m_prompts, &Prompts::askToOpenFile);
    connect(page, &WelcomePage::folderDialogWanted, &m_prompts, &Prompts::askToOpenFolder);
    connect(page, &WelcomePage::watchWanted, &m_prompts.sources(), &SourceDialogs::askToWatch);
    connect(page, &WelcomePage::fitWanted, &m_prompts.sources(), &SourceDialogs::askToFit);
    connect(page, &WelcomePage::diffWanted, &m_prompts.sources(), &SourceDialogs::askToDiff);
    connect(page, &WelcomePage::consentWanted, this,
            [this](const std::function<void()>& proceed) { m_prompts.afterConsent(proceed); });
    return page;
}

void MainWindow::connectWorkspace()
{
    const auto enable = [this] { // an edit of a model that is about to be replaced would be lost
        const JobQueue& jobs = m_controllers.jobs;
        const bool isLeaving =
            jobs.isDoing(JobQueue::Kind::Opening) || (jobs.isDoing(JobQueue::Kind::Watch) && !m_state.model.isRecord());
        m_workspace->setEnabled(!isLeaving);
        m_toolBar->setEnabled(!isLeaving);
    };
    connect(&m_controllers.jobs, &JobQueue::busyChanged, m_workspace, enable);
    connect(&m_state.model, &ModelState::opened, m_workspace, enable);
    connect(&m_workspace->pages(), &Pages::plotSaveRequested, &m_prompts, &Prompts::askToSavePlot);
    connect(m_workspace, &Workspace::sourceRequested, this, [this] {
        if (m_controllers.jobs.acceptsJobs())
            m_controllers.attaching.attachFromConfiguration([this] { m_prompts.sources().askForCode(); });
    });
}

void MainWindow::connectMessages()
{
    m_messages->setObjectName("messages");
    connect(&m_controllers.messages, &Messages::posted, this, [this](const Message& message) {
        m_messages->display(message.text, colorOf(message.kind), message.action.name, message.action.run);
        markAsNextStep(m_messages->button(), message.kind == Message::Kind::Success);
    });
    connect(&m_controllers.messages, &Messages::withdrawn, m_messages, &Banner::hide);
}

void MainWindow::showWelcome(bool isShown)
{
    m_toolBar->setVisible(!isShown);
    if (m_screens->currentIndex() == (isShown ? 0 : 1))
        return;
    m_screens->setCurrentIndex(isShown ? 0 : 1);
    m_screens->currentWidget()->setFocus();
}

void MainWindow::showTitle()
{
    const QString& file = m_state.project.file();
    QString name =
        file.isEmpty() ? m_state.model.title() : tr("%1 (%2)").arg(file.section('/', -1), m_state.model.title());
    setWindowTitle(m_state.model.tree() ? tr("%1[*] – Halfwise").arg(name.replace("[*]", "[*][*]"))
                                        : QStringLiteral("Halfwise"));
    setWindowModified(m_state.model.tree() && m_state.project.hasUnsavedPlans());
}

void MainWindow::closeEvent(QCloseEvent* event)
{
    if (m_mayClose || m_prompts.unsavedWork().isEmpty()) {
        saveLayout(*this, *m_workspace);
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
    if (!droppedPaths(*event, 2).isEmpty() && m_controllers.jobs.acceptsJobs()) {
        event->setDropAction(Qt::CopyAction); // after a move, the other program would delete the file
        event->accept();
    }
}

void MainWindow::dropEvent(QDropEvent* event)
{
    event->setDropAction(Qt::CopyAction);
    event->accept();
    m_prompts.openPaths(droppedPaths(*event, 2));
}

} // namespace halfwise
