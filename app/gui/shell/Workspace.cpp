#include "app/gui/shell/Workspace.h"

#include "app/gui/lanes/LaneRow.h"
#include "app/gui/results/FindingsPanel.h"
#include "app/gui/results/VerdictBar.h"
#include "app/gui/rules/RulesPanel.h"
#include "app/gui/tree/TreePanel.h"
#include "app/gui/widgets/Style.h"

#include <QBoxLayout>

namespace halfwise {

Workspace::Workspace(WindowState& state, Controllers& controllers, WeightScan& scan, QWidget* parent)
    : QWidget(parent), m_tree(new TreePanel(state, scan)), m_pages(new Pages(state, controllers, scan))
{
    QVBoxLayout* layout = panelLayout(this);
    addVerdict(state, controllers);
    layout->addWidget(new LaneRow(state.model, state.plan, state.selection));
    m_docks->setWindowFlags(Qt::Widget);
    m_docks->setDockOptions(QMainWindow::AllowTabbedDocks | QMainWindow::AllowNestedDocks);
    m_docks->setCorner(Qt::BottomLeftCorner, Qt::LeftDockWidgetArea);
    m_docks->setCentralWidget(m_pages);
    layout->addWidget(m_docks, 1);
    addDocks(state, controllers);
}

void Workspace::addVerdict(WindowState& state, Controllers& controllers)
{
    auto* verdict = new VerdictBar(state, controllers.runs);
    layout()->addWidget(verdict);
    connect(m_pages, &Pages::currentChanged, verdict,
            [=, this] { verdict->setInspecting(m_pages->step() == Pages::Step::Inspect); });
    connect(verdict, &VerdictBar::requested, this, [this, &state](VerdictBar::Offer offer) {
        using enum VerdictBar::Offer;
        switch (offer) {
        case Attach: return emit sourceRequested();
        case Run: return emit actionRequested("run");
        case TryFp16: return emit actionRequested("allFp16");
        case Check: return emit actionRequested("evaluate");
        case Export: return emit actionRequested("export");
        case FindPlan: return m_pages->turnTo(Pages::Page::Search);
        case ShowQuality: return m_pages->turnTo(Pages::Page::Quality);
        case ShowTraining: return m_pages->turnTo(Pages::Page::Training);
        case ShowNotes: return m_findings->reveal();
        case Fix: return;
        case ShowWhere: break;
        }
        m_pages->turnTo(Pages::Page::Graph);
        m_findings->reveal();
        const std::string& module = state.run.report()->firstCause()->module;
        state.selection.select(
            {Item::Kind::Module, state.model.tree()->findModule(module).value_or(ModuleTree::kRoot)});
    });
}

void Workspace::addDocks(WindowState& state, Controllers& controllers)
{
    auto* findings = new FindingsPanel(state.model, state.run, state.selection);
    setFocusProxy(m_tree);
    m_modules = new Dock("modulesDock", tr("&Modules"), m_tree);
    m_rules = new Dock("rulesDock", tr("&Rules"), new RulesPanel(state.model, state.plan));
    m_findings = new Dock("findingsDock", tr("F&indings"), findings);
    restoreDocks({});

    const auto refresh = [=, this, &state] {
        const RunReport* report = state.run.figures();
        m_modules->setHasContent(state.model.tree() != nullptr);
        m_rules->setHasContent(state.plan.current().rules.size() > 1); // the lanes show the whole of a one-rule plan
        m_findings->setHasContent(report && findings->hasFindings() && m_pages->showsRun());
    };
    connect(findings, &FindingsPanel::changed, this, refresh);
    connect(&state.plan, &PlanState::changed, this, refresh);
    connect(m_pages, &Pages::currentChanged, this, refresh);
    connect(m_pages, &Pages::currentChanged, this, [this] {
        if (!m_pages->showsRun())
            m_findings->hideIfEmpty();
    });
    for (Dock* dock : {m_rules, m_findings})
        connect(&state.model, &ModelState::opened, dock, &Dock::hideIfEmpty);
    connect(findings, &FindingsPanel::fixRequested, &controllers.runs, &RunController::applyFix);
}

QStringList Workspace::closedDocks() const
{
    QStringList names;
    for (const Dock* dock : {m_modules, m_rules, m_findings}) {
        if (dock->isClosed())
            names << dock->objectName();
    }
    return names;
}

void Workspace::restoreDocks(const QByteArray& saved, const QStringList& closed)
{
    for (const auto& [dock, area] : {std::pair{m_modules, Qt::LeftDockWidgetArea},
                                     {m_rules, Qt::LeftDockWidgetArea},
                                     {m_findings, Qt::BottomDockWidgetArea}}) {
        m_docks->addDockWidget(area, dock);
        dock->setFloating(false);
    }
    m_areDocksSized = m_docks->restoreState(saved);
    for (Dock* dock : {m_modules, m_rules, m_findings})
        dock->restoreClosed(closed.contains(dock->objectName()));
    if (isVisible())
        sizeDocks();
}

void Workspace::sizeDocks()
{
    if (std::exchange(m_areDocksSized, true))
        return;
    // Qt sizes only the docks that show, and keeps their sizes while they hide.
    const int line = fontMetrics().height();
    const int room = window()->height();
    for (Dock* dock : {m_modules, m_rules, m_findings})
        dock->show();
    m_docks->resizeDocks({m_modules}, {std::clamp(window()->width() * 7 / 20, line * 26, line * 42)}, Qt::Horizontal);
    m_docks->resizeDocks({m_modules, m_rules, m_findings}, {room - line * 24, line * 12, std::max(line * 12, room / 5)},
                         Qt::Vertical);
    m_docks->layout()->activate();
    for (Dock* dock : {m_modules, m_rules, m_findings})
        dock->setVisible(dock->action().isChecked());
}

void Workspace::showEvent(QShowEvent* /*event*/)
{
    QMetaObject::invokeMethod(this, &Workspace::sizeDocks, Qt::QueuedConnection); // once the docks' area has its size
}

void Workspace::focusFilter()
{
    m_modules->reveal();
    static_cast<TreePanel*>(m_modules->widget())->focusFilter();
}

void Workspace::focusNewRule()
{
    m_rules->reveal();
    static_cast<RulesPanel*>(m_rules->widget())->focusNewRule();
}

} // namespace halfwise
