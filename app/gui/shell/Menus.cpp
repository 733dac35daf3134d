#include "app/gui/shell/Menus.h"

#include "app/gui/shell/Theme.h"
#include "app/gui/shell/Workspace.h"
#include "app/gui/sources/CacheDialog.h"
#include "app/gui/widgets/Style.h"

#include <QKeyEvent>
#include <QMenuBar>
#include <QMessageBox>

namespace halfwise {

Menus::Menus(QMainWindow& window, WindowState& state, Controllers& controllers, Prompts& prompts, Workspace& workspace,
             Recents& recents)
    : m_window(window), m_state(state), m_controllers(controllers), m_prompts(prompts), m_workspace(workspace),
      m_pages(workspace.pages())
{
    QMenu& file = *window.menuBar()->addMenu(tr("&File"));
    addOpening(file, recents);
    addSaving(file);
    addEditing(*window.menuBar()->addMenu(tr("&Plan")));
    addRunning(*window.menuBar()->addMenu(tr("&Run")));
    addViewing(*window.menuBar()->addMenu(tr("&View")));
    addHelp(*window.menuBar()->addMenu(tr("&Help")));

    connect(&controllers.jobs, &JobQueue::busyChanged, this, &Menus::refresh);
    connect(&state.training, &TrainingRuns::changed, this, &Menus::refresh);
    connect(&m_pages, &Pages::currentChanged, this, &Menus::refresh);
    connect(&state.model, &ModelState::opened, this, &Menus::refresh);
    connect(&state.run, &RunState::changed, this, &Menus::refresh);
    connect(&workspace, &Workspace::actionRequested, this,
            [this](const char* name) { m_window.findChild<QAction*>(name)->trigger(); });
    refresh();
}

QAction* Menus::add(QMenu& menu, const char* name, const QString& text, const QKeySequence& key, Condition isEnabled,
                    const std::function<void()>& slot)
{
    QAction* action = menu.addAction(text, key, this, slot);
    action->setObjectName(name);
    if (isEnabled)
        m_conditions.emplace_back(action, std::move(isEnabled));
    return action;
}

void Menus::claimKeysFrom(QWidget& panels)
{
    for (QWidget* field : panels.findChildren<QWidget*>()) {
        if (field->testAttribute(Qt::WA_InputMethodEnabled))
            field->installEventFilter(this);
    }
}

bool Menus::eventFilter(QObject* /*watched*/, QEvent* event)
{
    if (event->type() != QEvent::ShortcutOverride)
        return false;
    const QKeySequence key(static_cast<QKeyEvent*>(event)->keyCombination());
    return std::any_of(m_conditions.begin(), m_conditions.end(),
                       [&](const auto& entry) { return entry.first->shortcut() == key; });
}

void Menus::refresh()
{
    for (const auto& [action, isEnabled] : m_conditions)
        action->setEnabled(isEnabled());
}

void Menus::addOpening(QMenu& menu, Recents& recents)
{
    add(menu, "open", tr("&Open…"), QKeySequence::Open, m_isFree, [this] { m_prompts.askToOpenFile(); });
    add(menu, "openFolder", tr("Open &Folder…"), Qt::CTRL | Qt::Key_K, m_isFree,
        [this] { m_prompts.askToOpenFolder(); });
    add(menu, "openByName", tr("Open by &Name…"), Qt::CTRL | Qt::SHIFT | Qt::Key_O, m_isFree,
        [this] { m_prompts.sources().askForName(); });
    QMenu* recent = menu.addMenu(tr("Open Recen&t"));
    m_conditions.emplace_back(recent->menuAction(), m_isFree);
    connect(recent, &QMenu::aboutToShow, this, [this, recent, &recents] {
        recent->clear();
        for (const Recents::Entry& entry : recents.present())
            recent->addAction(entry.place().replace('&', "&&").replace('\t', ' '), this,
                              [this, entry] { m_prompts.openRecent(entry.project, entry.file); });
        const bool hasAny = !recent->isEmpty();
        recent->addSeparator();
        recent->addAction(tr("&Clear the List"), &recents, &Recents::clear)->setEnabled(hasAny);
    });
    QMenu* exampleMenu = menu.addMenu(tr("Open E&xample"));
    connect(&m_controllers.opening, &OpeningController::examplesRead, this,
            [this, exampleMenu](const std::vector<Example>& examples) {
                for (const Example& example : examples)
                    add(*exampleMenu, example.model().c_str(), qt(example.title), {}, m_isFree,
                        [this, example] { m_prompts.openExample(example); });
                refresh();
            });
    menu.addSeparator();
    add(menu, "watchScript", tr("&Watch a Script…"), {}, m_isFree, [this] { m_prompts.sources().askToWatch(); });
    add(menu, "fitModel", tr("F&it a Model into a Size…"), {}, m_isFree, [this] { m_prompts.sources().askToFit(); });
    add(menu, "diffCheckpoints", tr("Compare Two Chec&kpoints…"), {}, m_isFree,
        [this] { m_prompts.sources().askToDiff(); });
    menu.addSeparator();
    add(menu, "attachModel", tr("Attach a &Model…"), Qt::CTRL | Qt::SHIFT | Qt::Key_A, m_isFree,
        [this] { m_prompts.sources().askForCode(); });
    add(
        menu, "editSource", tr("E&dit the Source"), {},
        [this] { return !m_controllers.attaching.sourceFile().isEmpty(); },
        [this] { m_controllers.attaching.edit(m_controllers.attaching.sourceFile()); });
    QAction* recapture = add(menu, "recapture", tr("&Capture Again"), QKeySequence::Refresh, m_hasSource,
                             [this] { m_controllers.attaching.recapture(); });
    connect(&m_controllers.attaching, &AttachController::recaptureWanted, recapture, &QAction::trigger);
    add(menu, "engine", tr("En&gine…"), {}, m_isFree,
        [this] { emit m_controllers.engine.dialogWanted(qt(m_state.settings.engine())); });
    add(menu, "cache", tr("Cac&he…"), {}, {}, [this] {
        auto* dialog = new CacheDialog(&m_window);
        dialog->setAttribute(Qt::WA_DeleteOnClose);
        dialog->open();
    });
    menu.addSeparator();
}

void Menus::addSaving(QMenu& menu)
{
    const auto hasProject = [this] { return m_isOpen() && !m_state.model.isRecord(); };
    add(menu, "saveProject", tr("&Save Project"), QKeySequence::Save, hasProject,
        [this] { m_prompts.saveProject(false); });
    add(menu, "saveProjectAs", tr("Save Project &As…"), {}, hasProject, [this] { m_prompts.saveProject(true); });
    add(menu, "export", tr("&Export…"), Qt::CTRL | Qt::Key_E, m_canExport,
        [this] { m_prompts.askToExport(m_pages.optimizer()); });
    add(menu, "saveReport", tr("Save Re&port…"), Qt::CTRL | Qt::Key_P, m_isOpen,
        [this] { m_prompts.askToSaveReport(); });
    menu.addSeparator();
    add(
        menu, "addRecord", tr("Add Record…"), {}, [this] { return m_isFree() && m_isOpen(); },
        [this] { m_prompts.askToAddRecord(); });
    QAction* save = add(
        menu, "saveRecord", tr("Save &Record…"), Qt::CTRL | Qt::SHIFT | Qt::Key_S,
        [this] { return m_controllers.records.canSave(m_pages.recordSubject()); },
        [this] { m_prompts.askToSaveRecord(m_pages.recordSubject()); });
    connect(&m_pages, &Pages::saveRequested, save, &QAction::trigger);
    menu.addSeparator();
    add(menu, "quit", tr("&Quit"), Qt::CTRL | Qt::Key_Q, {}, [this] { m_window.close(); });
}

void Menus::addEditing(QMenu& menu)
{
    QAction* undo = m_state.plan.undoStack().createUndoAction(&menu);
    QAction* redo = m_state.plan.undoStack().createRedoAction(&menu);
    undo->setShortcut(QKeySequence::Undo);
    redo->setShortcuts({Qt::CTRL | Qt::SHIFT | Qt::Key_Z, Qt::CTRL | Qt::Key_Y});
    for (const auto& [action, name] : {std::pair{undo, tr("Undo")}, {redo, tr("Redo")}}) {
        action->setObjectName(name.toLower());
        action->setIconText(name);
        action->setToolTip(name);
        menu.addAction(action);
    }
    menu.addSeparator();
    const auto addPreset = [&](const char* name, const QString& text, Qt::Key key, Preset preset, const QString& tip) {
        add(menu, name, text, Qt::CTRL | key, m_isOpen, [this, preset] {
            m_controllers.plans.applyPreset(preset);
        })->setToolTip(tip);
    };
    addPreset("allFp16", tr("All &fp16"), Qt::Key_1, Preset{DType::Fp16}, tr("Moves the whole model to fp16."));
    addPreset("allBf16", tr("All &bf16"), Qt::Key_2, Preset{DType::Bf16}, tr("Moves the whole model to bf16."));
    addPreset("normsInFp32", tr("&Norms in fp32"), Qt::Key_3, Preset::normsInFp32(),
              tr("Moves every norm to fp32, and leaves the rest of the plan."));
    addFormatPresets(menu);
    add(menu, "reset", tr("Reset to S&tored Dtypes"), Qt::CTRL | Qt::Key_0, m_isOpen,
        [this] { m_state.plan.replace({}, tr("reset the plan")); });
    add(menu, "addRule", tr("&Add a Rule"), Qt::CTRL | Qt::Key_N, m_isOpen, [this] { m_workspace.focusNewRule(); });
    menu.addSeparator();
    add(menu, "namePlan", tr("&Keep Under a Name"), Qt::CTRL | Qt::Key_D, m_isOpen, [this] { m_pages.namePlan(); });
    add(menu, "loadPlan", tr("&Load Plan…"), Qt::CTRL | Qt::Key_L, m_isOpen, [this] { m_prompts.askToLoadPlan(); });
    add(menu, "savePlan", tr("&Save Plan…"), Qt::CTRL | Qt::SHIFT | Qt::Key_L, m_isOpen,
        [this] { m_prompts.askToSavePlan(); });
    add(menu, "copyAsPython", tr("&Copy as Python"), Qt::CTRL | Qt::SHIFT | Qt::Key_C, m_canExport,
        [this] { m_controllers.exports.copyAsPython(m_pages.optimizer()); });
}

void Menus::addFormatPresets(QMenu& menu)
{
    const auto addPreset = [&](const char* name, const QString& text, Qt::Key key, const auto& formatOf) {
        return add(menu, name, tr("Linear Layers in %1").arg(text), Qt::CTRL | key, m_isOpen,
                   [this, formatOf] { m_controllers.plans.applyPreset({formatOf()}); });
    };
    addPreset("allInt8", "&int8", Qt::Key_4, [] { return LowBitFormat::parse("int8"); });
    addPreset("allFp8", "fp&8", Qt::Key_5, [] { return LowBitFormat::parse("fp8"); });
    addPreset("allInt4", "int&4", Qt::Key_6, [this] { return m_controllers.plans.fourBitFormat(); });
}

void Menus::addRunning(QMenu& menu)
{
    QAction* run = add(menu, "run", tr("&Run"), Qt::CTRL | Qt::Key_R, m_canRun, [this] { m_controllers.runs.run(); });
    run->setIconText(tr("▶ Run"));
    connect(&m_pages, &Pages::runRequested, run, &QAction::trigger);
    menu.addAction(&m_autoRun.action());
    menu.addSeparator();
    add(menu, "evaluate", tr("&Evaluate"), Qt::CTRL | Qt::SHIFT | Qt::Key_E, m_hasSource,
        [this] { m_pages.evaluate(); });
    add(menu, "search", tr("&Find a Plan"), Qt::CTRL | Qt::SHIFT | Qt::Key_F, m_canRun, [this] { m_pages.search(); });
    add(menu, "estimateFormats", tr("Estimate the F&ormats"), {}, m_canRun, [this] { m_pages.estimateFormats(); });
    add(menu, "train", tr("&Train"), Qt::CTRL | Qt::Key_T, m_canRun, [this] { m_pages.train(); });
    add(menu, "measure", tr("&Measure Time and Memory"), Qt::CTRL | Qt::Key_M, m_hasSource,
        [this] { m_pages.measure(); });
}

void Menus::addViewing(QMenu& menu)
{
    add(menu, "welcome", tr("&Welcome Page"), Qt::CTRL | Qt::Key_W, m_isOpen, [this] { emit welcomeToggled(); });
    add(menu, "findInTree", tr("&Filter the Tree"), QKeySequence::Find, m_isOpen,
        [this] { m_workspace.focusFilter(); });
    menu.addSeparator();
    menu.addMenu(tr("&Page"))->addActions(m_pages.pageActions());
    menu.addActions(m_workspace.dockActions());
    for (QAction* action : m_workspace.dockActions())
        m_conditions.emplace_back(action, m_isOpen);
    add(menu, "resetDocks", tr("Put the Panels &Back"), {}, m_isOpen, [this] { m_workspace.restoreDocks({}); });
    menu.addSeparator();
    addThemeActions(menu);
}

void Menus::addHelp(QMenu& menu)
{
    add(menu, "about", tr("&About Halfwise"), {}, {}, [this] {
        QMessageBox::about(&m_window, tr("About Halfwise"),
                           tr("Halfwise %1 shows where a PyTorch model breaks in low precision.\n\n"
                              "It is free software under the GNU General Public License, version 3 or later, and comes "
                              "with no warranty.")
                               .arg(HALFWISE_VERSION));
    });
}

} // namespace halfwise
