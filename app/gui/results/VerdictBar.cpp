#include "app/gui/results/VerdictBar.h"

#include "app/gui/widgets/NextStep.h"
#include "app/gui/widgets/Style.h"
#include "core/plan/edits/FixDescription.h"
#include "core/report/findings/PlacedCause.h"

#include <QBoxLayout>
#include <QEvent>

namespace halfwise {
namespace {

using Offer = VerdictBar::Offer;

struct OfferButton {
    Offer offer;
    const char* name;
    const char* text;
    const char* tip;
};

constexpr auto kOfferButtons = std::to_array<OfferButton>({
    {Offer::Attach, "attach", "Attach a Model…",
     "Names the model of these weights: its hub name, its code or a graph."},
    {Offer::Run, "nextRun", "Run", "Runs the model under the current plan."},
    {Offer::ShowWhere, "showWhere", "Show Where", "Selects the module of the cause, and shows it in the graph."},
    {Offer::ShowNotes, "showNotes", "Notes", "Lists the notes on this run."},
    {Offer::ShowTraining, "showTraining", "Show the Training", "Turns to the training run."},
    {Offer::ShowQuality, "showQuality", "Show the Changes", "Turns to the metrics and the answers that changed."},
    {Offer::FindPlan, "nextSearch", "Find a Plan", "Searches for a plan within a tolerance or a size."},
    {Offer::TryFp16, "tryFp16", "Try fp16", "Moves the whole model to fp16."},
    {Offer::Check, "nextCheck", "Check on All Data", "Measures the plan against the reference on every sample."},
    {Offer::Fix, "fixAll", "Fix", ""},
    {Offer::Export, "nextExport", "Export…", "Writes the model under this plan."},
});

} // namespace

VerdictBar::VerdictBar(WindowState& state, RunController& runs, QWidget* parent)
    : Banner(Closing::Never, parent), m_state(state), m_runs(runs), m_heading(headingLabel({}, 1.4))
{
    setObjectName("verdict");
    setMinimumHeight(fontMetrics().lineSpacing() * 3 + 8); // so that most verdicts leave the panels where they are
    m_heading->setMinimumWidth(m_heading->fontMetrics().horizontalAdvance(tr("Not safe")) + 12);
    m_heading->setContentsMargins(0, 0, 10, 0);
    auto* row = static_cast<QHBoxLayout*>(layout());
    row->insertWidget(0, m_heading);
    for (const OfferButton& each : kOfferButtons) {
        auto* button = m_buttons[each.offer] = new QPushButton(tr(each.text));
        button->setObjectName(each.name);
        button->setToolTip(tr(each.tip));
        row->addWidget(button);
        connect(button, &QPushButton::clicked, this, [this, offer = each.offer] {
            offer == Offer::Fix ? m_runs.applyFix(Fix(m_state.run.report()->fix->changes)) : emit requested(offer);
        });
    }

    connect(&state.model, &ModelState::opened, this, &VerdictBar::refresh);
    connect(&state.run, &RunState::stalenessChanged, this, &VerdictBar::refresh);
    connect(&state.run, &RunState::changed, this, &VerdictBar::refresh);
    connect(&state.search, &SearchState::changed, this, &VerdictBar::refresh);
    connect(&state.quality, &QualityState::changed, this, &VerdictBar::refresh);
    connect(&runs.jobs(), &JobQueue::busyChanged, this, &VerdictBar::refresh);
    connect(&state.training, &TrainingRuns::changed, this, [this] {
        if (!m_state.training.isRunning())
            refresh();
    });
}

VerdictBar::Content VerdictBar::beforeRun() const
{
    const QColor color = severityColor(Severity::Note);
    const bool isRunning = m_runs.jobs().isRunningModel();
    if (m_runs.jobs().isDoing(JobQueue::Kind::Attachment))
        return {tr("Preparing"), color, tr("The model of these weights is being captured, so that it can run."),
                tr("You can move modules meanwhile.")};
    if (m_runs.jobs().isDoing(JobQueue::Kind::Search))
        return {tr("Searching"), color, tr("Plans are being tried. Yours changes only when you choose one of them.")};
    if (m_runs.jobs().isDoing(JobQueue::Kind::Evaluation))
        return {tr("Checking"), color, tr("The plan and the reference are running on all the data.")};
    if (m_state.model.isBareCheckpoint())
        return {tr("Weights only"),
                color,
                tr("You can inspect these weights, move them between lanes and export them."),
                tr("To see what a plan does to the outputs, attach their model."),
                {Offer::Attach}};
    if (m_state.run.isStale())
        return {isRunning ? tr("Running") : tr("Out of date"), color, m_state.run.staleness(),
                isRunning ? tr("A new one is under way.") : QString(),
                isRunning || m_state.model.isRecord() ? std::vector<Offer>() : std::vector{Offer::Run}};
    if (m_state.run.figures())
        return {tr("Running"), color, tr("The plots are those of this run. Its findings are on their way.")};
    if (isRunning)
        return {tr("Running"), color, tr("The model is running. You can move modules meanwhile.")};
    return {tr("Not run"),
            color,
            tr("Drag modules into the lanes, and run the model to see whether that is safe."),
            {},
            {Offer::Run}};
}

QString VerdictBar::detailOf(const RunReport& report, const PlanVerdict& verdict) const
{
    if (report.fix && isWorthOffering(*report.fix, verdict))
        return tr("Fix: %1 %2")
                   .arg(qt(describeFix(report.fix->changes, *m_state.model.tree(), m_state.plan.current())),
                        qt(report.fix->outcome())) +
               (exceedsGoal(*report.fix) ? ' ' + tr("That is over the size that you searched for.") : QString());
    if (isTryingFix())
        return tr("A fix is being tried.");
    if (isLeftUnconfirmed())
        return tr("This is a prediction, and its check on the live model did not finish.");
    if (verdict.basis != PlanVerdict::Basis::Run)
        return {};
    if (report.forecast)
        return qt(report.forecastSummary());
    if (verdict.safety != Verdict::Safety::Safe)
        return {};
    return tr("This holds for the %1 that ran.").arg(qt(formatCount(report.batches.size(), "batch", "batches"))) +
           (report.notes.empty() ? "" : ' ' + qt(report.notes[0]));
}

bool VerdictBar::exceedsGoal(const TriedFix& fix) const
{
    const SearchReport* search = m_state.search.report();
    return search && fix.bytes > search->options.goal.maxBytes.value_or(fix.bytes);
}

bool VerdictBar::isWorthOffering(const TriedFix& fix, const PlanVerdict& verdict) const
{
    return verdict.safety == Verdict::Safety::Unsafe || !fix.doubtful || !exceedsGoal(fix);
}

bool VerdictBar::isTryingFix() const
{
    const RunReport* report = m_state.run.currentReport();
    return report && report->verification.isPending && report->firstError() && !report->fix &&
           m_runs.jobs().isRunningModel();
}

bool VerdictBar::isLeftUnconfirmed() const
{
    const RunReport* report = m_state.run.currentReport();
    return report && report->verification.isPending && !m_runs.jobs().isRunningModel();
}

std::vector<Offer> VerdictBar::offersAfter(const PlanVerdict& verdict) const
{
    using enum Offer;
    if (verdict.basis == PlanVerdict::Basis::Training)
        return {ShowTraining};
    const RunReport* report = m_state.run.currentReport();
    const Plan& plan = m_state.plan.current();
    std::vector<Offer> offers;
    if (report && placedCauseOf(*report))
        offers.push_back(ShowWhere);
    else if (report && report->findings.empty() && report->forecast.value_or(std::vector<Prediction>()).empty() &&
             report->notes.size() > (report->forecast ? 0 : 1))
        offers.push_back(ShowNotes);
    if (verdict.basis == PlanVerdict::Basis::Evaluation)
        offers.push_back(ShowQuality);

    if (m_state.model.isRecord() || isTryingFix())
        return offers;
    if (isLeftUnconfirmed()) {
        offers.push_back(Run);
        return offers;
    }
    const bool hasFix = report && report->fix && isWorthOffering(*report->fix, verdict);
    if (verdict.safety == Verdict::Safety::Unsafe || (hasFix && !exceedsGoal(*report->fix))) {
        offers.push_back(hasFix ? Fix : FindPlan);
        return offers;
    }
    if (hasFix)
        offers.push_back(Fix);
    if (plan.rules.empty() && !plan.autocast) {
        if (!m_state.search.report()) // otherwise the next step is to use what was found
            offers.insert(offers.end(), {FindPlan, TryFp16});
        return offers;
    }
    if (m_state.model.model().source && verdict.basis == PlanVerdict::Basis::Run)
        offers.push_back(Check);
    offers.push_back(Export);
    return offers;
}

void VerdictBar::setInspecting(bool isInspecting)
{
    if (std::exchange(m_isInspecting, isInspecting) != isInspecting)
        refresh();
}

void VerdictBar::changeEvent(QEvent* event)
{
    if (event->type() == QEvent::PaletteChange)
        refresh();
}

void VerdictBar::refresh()
{
    // The record of a training run has its verdict on the Training page.
    if (!m_state.model.tree() || (m_state.model.isRecord() && !m_state.run.figures()) ||
        (m_isInspecting && m_state.model.isBareCheckpoint() && !m_runs.jobs().isDoing(JobQueue::Kind::Attachment))) {
        hide();
        return;
    }
    const RunReport* report = m_state.run.currentReport();
    const std::optional<PlanVerdict> verdict = verdictOnPlan(m_state);
    const Content content =
        verdict ? Content{qt(verdict->heading), verdictColor(severityOf(verdict->safety)), qt(verdict->text),
                          report ? detailOf(*report, *verdict) : QString(), offersAfter(*verdict)}
                : beforeRun();

    m_heading->setText(content.heading);
    m_heading->setStyleSheet(QStringLiteral("color: %1").arg(content.color.name()));
    display(content.detail.isEmpty() ? content.text : content.text + '\n' + content.detail, content.color);
    if (report)
        setMark(qt(report->verification.mark()),
                plainToolTip({"Ran " + report->runDescription() + '.', report->verification.sentence()}),
                report->verification.equal == false ? severityColor(Severity::Error) : mutedText(palette()));
    else
        setMark({}, {}, {});
    m_buttons[Offer::Fix]->setToolTip(
        report && report->fix
            ? plainToolTip({"Adds these rules to the plan, and runs again.", asOptions(report->fix->changes)})
            : QString());
    for (const auto& [offer, button] : m_buttons) {
        const bool onlyShows = offer == Offer::ShowWhere || offer == Offer::ShowNotes || offer == Offer::ShowTraining ||
                               offer == Offer::ShowQuality;
        button->setVisible(std::ranges::count(content.offers, offer) > 0);
        button->setEnabled(onlyShows || m_runs.jobs().acceptsJobs());
        markAsNextStep(*button, !content.offers.empty() && offer != Offer::ShowNotes && content.offers.back() == offer);
    }
}

} // namespace halfwise
