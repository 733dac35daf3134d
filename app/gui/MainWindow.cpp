#include "app/gui/MainWindow.h"

#include "app/client/RemoteModel.h"
#include "app/gui/ExportDialog.h"
#include "app/gui/Lane.h"
#include "app/gui/ModuleTreeView.h"
#include "app/gui/StatusBar.h"
#include "app/gui/Style.h"
#include "app/gui/remote/EngineButton.h"

#include <QBoxLayout>
#include <QCloseEvent>
#include <QFileDialog>
#include <QMenuBar>
#include <QMessageBox>
#include <QScreen>
#include <QSplitter>
#include <QToolBar>

namespace halfwise {

MainWindow::MainWindow(QWidget* parent) : QMainWindow(parent)
{
    setWindowTitle(QStringLiteral("Halfwise"));
    setWindowIcon(applicationIcon());
    buildActions();
    buildPanels();
    setStatusBar(new StatusBar(m_document, m_workflow.jobs()));
    statusBar()->addPermanentWidget(new EngineButton(m_document, m_workflow));
    connectMessages();
    constexpr QSize kWanted(1400, 860);
    resize(kWanted.boundedTo(screen()->availableSize() * 0.9));
    if (size() != kWanted)
        setWindowState(Qt::WindowMaximized);

    connect(&m_workflow.jobs(), &JobRunner::busyChanged, this, &MainWindow::refreshActions);
    connect(&m_document, &Document::reportChanged, this, &MainWindow::refreshActions);
    connect(&m_document.trials(), &Trials::changed, this, &MainWindow::refreshActions);
    connect(&m_document, &Document::opened, this, [this] {
        setWindowTitle(tr("%1 – Halfwise").arg(m_document.title()));
        refreshActions();
    });
    refreshActions();
}

MainWindow::~MainWindow()
{
    m_workflow.jobs().cancel(); // the scan of the weights may be waiting for an export to let go of their file
    m_pages->disconnect(this);
    delete takeCentralWidget(); // the panels show the document, so they go before it does
}

void MainWindow::buildActions()
{
    const auto add = [this](QMenu* menu, const char* name, const QString& text, const QKeySequence& key, auto slot) {
        QAction* action = menu->addAction(text, key, this, slot);
        action->setObjectName(name);
        return action;
    };

    QMenu* file = menuBar()->addMenu(tr("&File"));
    const auto openPath = [this](const QString& path) {
        if (path.endsWith(".py")) // which may be for the open weights
            m_sources.askForCode(path.toStdString());
        else
            afterConsent([this, path] { m_workflow.open({path.toStdString()}); });
    };
    m_openActions += add(file, "open", tr("&Open…"), QKeySequence::Open, [this, openPath] {
        askForFile(
            tr("Open"),
            tr("Checkpoints, models and records (*.safetensors *.pt *.pth *.bin *.ckpt *.tar *.pt2 *.h5 *.hdf5 *.keras "
               "*.npz *.py *.index.json config.json model_index.json);;All files (*)"),
            {}, openPath);
    });
    m_openActions += add(file, "openFolder", tr("Open &Folder…"), Qt::CTRL | Qt::Key_K,
                         [this, openPath] { askForFile(tr("Open Folder"), {}, {}, openPath); });
    m_openActions += add(file, "openByName", tr("Open by &Name…"), Qt::CTRL | Qt::SHIFT | Qt::Key_O,
                         [this] { m_sources.askForName(); });
    m_openActions += add(file, "attachModel", tr("Attach a &Model…"), Qt::CTRL | Qt::SHIFT | Qt::Key_A,
                         [this] { m_sources.askForCode(); });
    QMenu* exampleMenu = file->addMenu(tr("Open E&xample"));
    for (const Example& example : examples()) {
        const bool isFirst = exampleMenu->isEmpty();
        m_openActions += add(exampleMenu, example.model().c_str(), qt(example.title), {}, [this, example, isFirst] {
            afterConsent([this, example, isFirst] {
                isFirst ? m_workflow.openFirstExample() : m_workflow.openExample(example);
            });
        });
    }
    m_editSource =
        add(file, "editSource", tr("E&dit the Source"), {}, [this] { m_workflow.edit(m_workflow.sourceFile()); });
    m_recapture = add(file, "recapture", tr("&Capture Again"), QKeySequence::Refresh,
                      [this] { afterConsent([this] { m_workflow.recapture(); }, false); });
    connect(&m_workflow, &Workflow::recaptureWanted, m_recapture, &QAction::trigger);
    file->addSeparator();
    m_planActions += add(file, "loadPlan", tr("&Load Plan…"), Qt::CTRL | Qt::Key_L, [this] {
        askForFile(tr("Load Plan"), tr("Plans (*.json)"), {},
                   [this](const QString& path) { m_workflow.loadPlan(path); });
    });
    m_planActions += add(file, "savePlan", tr("&Save Plan…"), QKeySequence::Save, &MainWindow::askToSavePlan);
    m_exportActions += add(file, "export", tr("&Export…"), Qt::CTRL | Qt::Key_E, &MainWindow::askForExport);
    file->addSeparator();
    m_addRecord = add(file, "addRecord", tr("&Add Record…"), {}, [this] {
        askForFile(tr("Add the Curves of a Record"), tr("Records (*.h5 *.hdf5);;All files (*)"), {},
                   [this](const QString& path) { m_workflow.addRecords({path}); });
    });
    m_saveRecord =
        add(file, "saveRecord", tr("Save &Record…"), Qt::CTRL | Qt::SHIFT | Qt::Key_S, &MainWindow::askToSaveRecord);
    file->addSeparator();
    m_openActions +=
        add(file, "engine", tr("En&gine…"), {}, [this] { emit m_workflow.engineWanted(qt(m_workflow.engine())); });
    file->addSeparator();
    add(file, "quit", tr("&Quit"), Qt::CTRL | Qt::Key_Q, &MainWindow::close);

    QMenu* plan = menuBar()->addMenu(tr("&Plan"));
    QAction* undo = m_document.undoStack().createUndoAction(this);
    QAction* redo = m_document.undoStack().createRedoAction(this);
    undo->setShortcut(QKeySequence::Undo);
    redo->setShortcuts({Qt::CTRL | Qt::SHIFT | Qt::Key_Z, Qt::CTRL | Qt::Key_Y});
    for (const auto& [action, name] : {std::pair{undo, tr("Undo")}, {redo, tr("Redo")}}) {
        action->setObjectName(name.toLower());
        action->setIconText(name);
        action->setToolTip(name);
        plan->addAction(action);
    }
    m_planActions += add(plan, "reset", tr("Reset to &Stored Dtypes"), {},
                         [this] { m_document.replacePlan({}, tr("reset the plan")); });
    m_exportActions += add(plan, "copyAsPython", tr("&Copy as Python"), Qt::CTRL | Qt::SHIFT | Qt::Key_C,
                           [this] { m_workflow.copyAsPython(m_pages->optimizer()); });
    plan->addSeparator();
    m_run = add(plan, "run", tr("&Run"), Qt::CTRL | Qt::Key_R, [this] { m_workflow.run(); });
    m_verify =
        add(plan, "verify", tr("&Verify"), Qt::CTRL | Qt::SHIFT | Qt::Key_R, [this] { m_workflow.verifyAndRun(); });
    m_verify->setToolTip(tr("<p>Runs the plan, and compares it bit for bit with the live model in PyTorch. "
                            "This needs a model that was opened by its name or its code.</p>"));
    m_search = add(plan, "search", tr("&Find a Plan"), Qt::CTRL | Qt::SHIFT | Qt::Key_F, [this] { m_pages->search(); });
    m_train = add(plan, "train", tr("&Train"), Qt::CTRL | Qt::Key_T, [this] { m_pages->train(); });
    m_measure =
        add(plan, "measure", tr("&Measure Time and Memory"), Qt::CTRL | Qt::Key_M, [this] { m_pages->measure(); });
    connect(m_settings, &RunSettings::changed, this, [this] { m_workflow.setRunOptions(m_settings->options()); });

    add(menuBar()->addMenu(tr("&Help")), "about", tr("&About Halfwise"), {}, [this] {
        QMessageBox::about(this, tr("About Halfwise"),
                           tr("Halfwise %1 shows where a PyTorch model breaks in low precision.\n\n"
                              "It is free software under the GNU General Public License, version 3 or later, and comes "
                              "with no warranty.")
                               .arg(HALFWISE_VERSION));
    });

    QToolBar* bar = addToolBar(tr("Actions"));
    bar->setMovable(false);
    bar->toggleViewAction()->setVisible(false);
    bar->addActions(m_openActions.first(3));
    bar->addSeparator();
    bar->addActions({undo, redo});
    bar->addSeparator();
    m_run->setIconText(tr("▶ Run"));
    bar->addActions({m_run, m_verify});
    bar->addWidget(m_settings);
    bar->addSeparator();
    bar->addActions(m_exportActions);
}

void MainWindow::buildPanels()
{
    auto* lanes = new QWidget;
    auto* row = new QHBoxLayout(lanes);
    row->setContentsMargins({});
    for (const DType dtype : kPlanDTypes)
        row->addWidget(new Lane(m_document, dtype), 1);

    connect(m_pages, &Pages::saveRequested, this, &MainWindow::askToSaveRecord);
    connect(m_pages, &Pages::currentChanged, this, &MainWindow::refreshActions);
    connect(m_pages, &Pages::runRequested, m_run, &QAction::trigger);
    connect(m_pages, &Pages::sourceRequested, this, [this] {
        if (m_workflow.acceptsJobs() && !m_workflow.attachOwnModel())
            m_document.tree() ? m_sources.askForCode() : m_sources.askForName();
    });

    auto* right = new QSplitter(Qt::Vertical);
    right->addWidget(lanes);
    right->addWidget(m_pages);
    right->setSizes({1900, 8100});
    auto* both = new QSplitter;
    both->addWidget(new ModuleTreeView(m_document));
    both->addWidget(right);
    both->setSizes({3400, 6600});
    for (QSplitter* splitter : {right, both}) {
        splitter->setChildrenCollapsible(false);
        splitter->setHandleWidth(6);
    }

    auto* centre = new QWidget;
    auto* layout = new QVBoxLayout(centre);
    layout->setContentsMargins(6, 4, 6, 0);
    layout->addWidget(m_messages);
    layout->addWidget(both, 1);
    setCentralWidget(centre);
}

void MainWindow::connectMessages()
{
    m_messages->setObjectName("messages");
    connect(&m_workflow, &Workflow::succeeded, m_messages,
            [this](const QString& text) { m_messages->display(text, successColor()); });
    connect(&m_workflow, &Workflow::failed, m_messages,
            [this](const QString& text) { m_messages->display(text, severityColor(Severity::Error)); });
    connect(&m_workflow, &Workflow::noted, m_messages,
            [this](const QString& text) { m_messages->display(text, severityColor(Severity::Note)); });
    connect(&m_workflow, &Workflow::warned, m_messages,
            [this](const QString& text) { m_messages->display(text, severityColor(Severity::Warning)); });
    connect(&m_workflow, &Workflow::stopped, m_messages,
            [this](const QString& text, const QString& retryName, const std::function<void()>& retry) {
                m_messages->display(text, severityColor(Severity::Error), retryName, retry);
            });
    connect(
        &m_workflow, &Workflow::offered, m_messages,
        [this](const QString& text, Severity severity, const QString& actionName, const std::function<void()>& action) {
            m_messages->display(text, severityColor(severity), actionName, action);
        });
    connect(&m_workflow.jobs(), &JobRunner::busyChanged, m_messages, [this](bool busy) {
        if (busy && !m_workflow.isAttaching()) // which may start by itself, after a note on the file
            m_messages->hide();
    });
}

void MainWindow::refreshActions()
{
    const bool available = m_workflow.acceptsJobs();
    for (QAction* action : m_openActions)
        action->setEnabled(available);
    for (QAction* action : m_planActions)
        action->setEnabled(m_document.tree() != nullptr);
    m_run->setEnabled(available && m_document.canRun());
    m_verify->setEnabled(available && m_document.model().source);
    for (QAction* action : m_exportActions)
        action->setEnabled(available && m_document.tree() && !m_document.isRecord());
    m_editSource->setEnabled(!m_workflow.sourceFile().isEmpty());
    m_recapture->setEnabled(available && m_document.model().source);
    m_measure->setEnabled(m_workflow.canMeasure());
    m_search->setEnabled(m_workflow.canSearch());
    m_train->setEnabled(m_workflow.canTrain());
    m_addRecord->setEnabled(available && m_document.tree());
    m_saveRecord->setEnabled(m_workflow.canSaveRecord(m_pages->recorded()));
}

void MainWindow::closeEvent(QCloseEvent* event)
{
    if (m_mayClose || unsavedWork().isEmpty())
        return;
    event->ignore();
    afterConsent([this] {
        m_mayClose = true;
        close();
    });
}

QString MainWindow::unsavedWork(bool withPlan)
{
    constexpr double kWorthAsking = 30; // seconds of training
    const std::vector<Trial>& trials = m_document.trials().all();
    QStringList sentences;
    if (withPlan && !m_document.undoStack().isClean())
        sentences += tr("The plan has changes that are neither saved nor exported.");
    if (std::any_of(trials.begin(), trials.end(),
                    [](const Trial& trial) { return !trial.isSaved && trial.seconds() > kWorthAsking; }))
        sentences += tr("There are training steps whose record is not saved.");
    return sentences.join('\n');
}

void MainWindow::afterConsent(const std::function<void()>& discardPlan, bool losesPlan)
{
    if (unsavedWork(losesPlan).isEmpty()) {
        discardPlan();
        return;
    }
    auto* question = new QMessageBox(QMessageBox::Question, tr("Unsaved Work"), unsavedWork(losesPlan),
                                     QMessageBox::Discard | QMessageBox::Cancel, this);
    question->setAttribute(Qt::WA_DeleteOnClose);
    question->setDefaultButton(QMessageBox::Cancel);
    question->button(QMessageBox::Discard)->setText(tr("Discard Them"));
    connect(question->button(QMessageBox::Discard), &QAbstractButton::clicked, this, discardPlan, Qt::QueuedConnection);
    question->open();
}

void MainWindow::askToSavePlan()
{
    askForFile(tr("Save Plan"), tr("Plans (*.json)"), "plan.json",
               [this](const QString& path) { m_workflow.savePlan(path); });
}

void MainWindow::askForExport()
{
    if (const Model& model = m_document.model(); !model.hasWeightsHere()) {
        m_messages->display(tr("The weights are on %1, so the export is made there. Save the plan, copy it there, and "
                               "run:\nhalfwise convert %2 --plan plan.json -o model.safetensors")
                                .arg(qt(model.server->host), qt(shellArguments(model))),
                            severityColor(Severity::Note), tr("Save Plan…"), [this] { askToSavePlan(); });
        return;
    }
    auto* dialog = new ExportDialog(m_document, m_folder, this);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    connect(dialog, &QFileDialog::fileSelected, this, [this, dialog](const QString& path) {
        m_folder = QFileInfo(path).absolutePath();
        m_workflow.exportTo({path, dialog->maxShardBytes(), dialog->wantsPipeline(), m_pages->optimizer()});
    });
    dialog->open();
}

void MainWindow::askToSaveRecord()
{
    const Workflow::Recorded what = m_pages->recorded();
    askForFile(tr("Save Record"), tr("Records (*.h5)"), what == Workflow::Recorded::Run ? "run.h5" : "training.h5",
               [this, what](const QString& path) { m_workflow.saveRecord(what, path); });
}

void MainWindow::askForFile(const QString& title, const QString& filter, const QString& suggested,
                            const std::function<void(const QString&)>& use)
{
    auto* dialog = new QFileDialog(this, title, m_folder, filter);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    if (suggested.isEmpty()) {
        dialog->setFileMode(filter.isEmpty() ? QFileDialog::Directory : QFileDialog::ExistingFile);
    } else {
        dialog->setAcceptMode(QFileDialog::AcceptSave);
        dialog->setDefaultSuffix(QFileInfo(suggested).suffix());
        dialog->selectFile(suggested);
    }
    connect(dialog, &QFileDialog::fileSelected, this, [this, use](const QString& path) {
        m_folder = QFileInfo(path).absolutePath();
        use(path);
    });
    dialog->open();
}

} // namespace halfwise
