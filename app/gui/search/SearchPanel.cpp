#include "app/gui/search/SearchPanel.h"

#include "app/gui/search/TradeOff.h"
#include "app/gui/search/TradeOffPlot.h"
#include "app/gui/widgets/NextStep.h"
#include "app/gui/widgets/RoundingBox.h"
#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"
#include "core/report/findings/Verdict.h"

namespace halfwise {

SearchPanel::SearchPanel(WindowState& state, SearchController& controller, PlanController& plans, QWidget* parent)
    : QWidget(parent), m_state(state), m_controller(controller),
      m_goal(new GoalBar(new RoundingBox(state.model, state.plan, plans))),
      m_wide(new ModuleTable(state.model, state.plan, state.selection,
                             {{tr("Own size"), tr("The bytes of the module's own tensors"), true},
                              {tr("Why it is wide"), tr("Ranges are measured, and errors are estimates")}}))
{
    m_find->setObjectName("findNow");
    m_find->setText(tr("▶ Find a Plan"));
    m_verdict->setObjectName("searchVerdict");
    m_check->setObjectName("checkFoundPlan");
    m_check->setToolTip(tr("Evaluates the plan on all the data, and lists the answers that it changes."));
    m_verdict->layout()->addWidget(m_check);
    markAsNextStep(*m_check);
    m_evidence->setObjectName("evidence");
    m_evidence->setAccessibleName(tr("The plan's results"));
    m_evidence->setFrameShape(QFrame::NoFrame);
    m_wide->setObjectName("wideModules");
    m_wide->setAccessibleName(tr("Wide modules"));
    m_wide->horizontalHeader()->setSectionResizeMode(QHeaderView::Interactive);
    m_wide->horizontalHeader()->resizeSection(0, fontMetrics().averageCharWidth() * 50);
    m_wide->horizontalHeader()->setSectionResizeMode(1, QHeaderView::ResizeToContents);
    m_wide->horizontalHeader()->setStretchLastSection(true);
    m_wide->sortByColumn(1, Qt::DescendingOrder);

    auto* controls = new QHBoxLayout;
    controls->addWidget(m_find);
    controls->addWidget(m_goal, 1);
    m_goal->setMinimumWidth(1); // on a small screen, it must not take the tree's room
    auto* plot = new TradeOffPlot(state.model, state.plan, state.search);
    QSplitter* top = splitterOf(Qt::Horizontal, {{plot, 62}, {m_evidence, 38}});
    QSplitter* parts = splitterOf(Qt::Vertical, {{top, 62}, {m_wide, 38}});
    QVBoxLayout* layout = panelLayout(this, 4);
    layout->addLayout(controls);
    layout->addWidget(m_verdict);
    layout->addWidget(parts, 1);

    connect(m_find, &QPushButton::clicked, this, &SearchPanel::search);
    connect(m_goal, &GoalBar::returnPressed, m_find, &QPushButton::click);
    connect(m_goal, &GoalBar::edited, this, &SearchPanel::refresh); // takes away the complaint about an entry
    connect(&controller, &SearchController::started, m_goal, &GoalBar::showSizeOf);
    connect(m_check, &QPushButton::clicked, this, &SearchPanel::check);
    connect(plot, &Plot::pointClicked, this,
            [this](int point) { m_controller.adopt(static_cast<std::size_t>(point)); });
    connect(&state.search, &SearchState::changed, this, [this] { m_listed = nullptr; });
    connect(&state.model, &ModelState::opened, this, &SearchPanel::refresh);
    connect(&state.search, &SearchState::changed, this, &SearchPanel::refresh);
    connect(&state.plan, &PlanState::changed, this, &SearchPanel::refresh);
    connect(&controller.jobs(), &JobQueue::busyChanged, this, &SearchPanel::refresh);
    refresh();
}

void SearchPanel::search()
{
    try {
        m_controller.search(m_goal->goal(m_state.quality.measure()));
    } catch (const Error& error) {
        m_check->hide();
        m_verdict->display(qt(error.what()), severityColor(Severity::Error));
    }
}

void SearchPanel::check()
{
    if (const Candidate* shown = shownCandidate();
        shown && m_controller.messages().attempt([&] { m_state.search.adopt(*shown); }))
        emit checkRequested();
}

const Candidate* SearchPanel::shownCandidate() const
{
    const SearchReport* report = m_state.search.report();
    const Candidate* inUse = m_state.search.candidateInUse();
    return inUse && (m_state.search.hasAdopted() || !report->best) ? inUse
           : report && report->best                                ? &report->chosen()
                                                                   : nullptr;
}

void SearchPanel::refresh()
{
    const Candidate* shown = shownCandidate();
    m_check->setText(shown == m_state.search.candidateInUse() ? tr("Check It") : tr("Use and Check It"));
    m_check->setVisible(shown && m_state.model.model().source);
    m_check->setEnabled(m_controller.canUseSource());
    m_find->setEnabled(m_controller.canRunModel());
    const SearchReport* report = m_state.search.report();
    if (m_state.model.tree() && !m_state.model.canRun())
        m_verdict->display(tr("A search runs the model, and this file has none to run."),
                           severityColor(Severity::Note));
    else if (report && !m_controller.jobs().isDoing(JobQueue::Kind::Search))
        showVerdict(*report);
    else
        m_verdict->hide();
    showCandidate(report);
}

void SearchPanel::showVerdict(const SearchReport& report)
{
    if (!report.best) {
        m_verdict->display(tr("The search did not finish. A click on a plan that it tried still uses that plan."),
                           severityColor(Severity::Note));
        return;
    }
    const bool isInUse = m_state.search.candidateInUse() == &report.chosen();
    // A budget's best plan meets its goal however far off it is. A run would call one beyond this error doubtful.
    const bool isGood = report.met && (!report.options.goal.budget || report.chosen().error() <= kDoubtfulOutputError);
    m_verdict->display(qt(report.verdict()), isGood ? successColor() : severityColor(Severity::Warning),
                       isInUse                           ? QString()
                       : report.chosen().batches.empty() ? tr("Use the Smallest")
                                                         : tr("Use This Plan"),
                       [this, best = *report.best] { m_controller.adopt(best); });
}

void SearchPanel::showCandidate(const SearchReport* report)
{
    const Candidate* shown = shownCandidate();
    m_evidence->setVisible(shown != nullptr);
    m_wide->setVisible(shown && !shown->wide.empty());
    if (!shown || std::exchange(m_listed, shown) == shown)
        return;

    const auto paragraph = [](const std::string& text, const QString& style) {
        return QStringLiteral("<p style='margin:0 0 6px 0; %1'>%2</p>").arg(style, qt(text).toHtmlEscaped());
    };
    const bool isBest = report->best && shown == &report->chosen();
    QString html = paragraph(fmt::format("{}: {}, {}",
                                         !isBest                  ? "In use"
                                         : shown->batches.empty() ? "Smallest"
                                                                  : "Best",
                                         shown->label(), formatBytes(shown->bytes)),
                             "font-weight:bold");
    for (const std::string& line : linesAbout(*report, *shown))
        html += paragraph(line, {});
    if (!shown->formats.empty()) {
        std::vector<Totals::Share> shares(shown->formats.begin(), shown->formats.end());
        std::ranges::stable_sort(shares, std::greater(), &Totals::Share::second);
        std::uint64_t rest = shown->bytes;
        for (const auto& [name, bytes] : shares)
            rest -= std::min(bytes, rest);
        html += "<p style='margin:0 0 6px 0'>" + sharesAsHtml(shares).join("<br>") + "<br>" +
                tr("%1 in all else, which is not quantised").arg(qt(formatBytes(rest))) + "</p>";
    }
    for (const std::string& note : report->notes)
        html += paragraph(note, "color:" + mutedText(palette()).name());
    m_evidence->setHtml(html);

    std::vector<ModuleTable::Row> rows;
    for (const WideModule& module : shown->wide)
        rows.push_back({m_state.model.tree()->findModule(module.path).value_or(ModuleTree::kRoot),
                        {{module.bytes > 0 ? formatBytes(module.bytes) : "", module.bytes}, {module.reason}}});
    m_wide->setRows(rows);
}

} // namespace halfwise
