#include "app/gui/training/StepPanel.h"

#include "app/gui/training/GradientsPanel.h"
#include "app/gui/widgets/Style.h"
#include "app/gui/widgets/findings/SourceView.h"

namespace halfwise {
namespace {

enum Page { Findings, Headroom, Activations, Gradients };

} // namespace

StepPanel::StepPanel(WindowState& state, QWidget* parent) : QTabWidget(parent), m_state(state)
{
    setObjectName("stepPages");
    setDocumentMode(true);
    m_findings->setObjectName("trainingFindings");
    m_ranges->setObjectName("stepRanges");
    m_ranges->follow(&m_forward);
    m_counts->follow(&m_forward);
    m_counts->setToolTip(tr("Values that each module made infinite or flushed to zero in this step"));
    Plot::link({m_ranges, m_counts});
    m_headroom->setObjectName("headroom");
    m_headroom->axisRect()->setMargins({fontMetrics().averageCharWidth() * 18, 4, 12, 0}); // for the modules' names

    addTab(splitterOf(Qt::Vertical, {{m_findings, 50}, {new SourceView(state.model, *m_findings), 50}}),
           tr("Findings"));
    addTab(m_headroom, tr("Headroom"));
    addTab(splitterOf(Qt::Vertical, {{m_ranges, 64}, {m_counts, 36}}), tr("Activations"));
    addTab(new GradientsPanel(state), tr("Gradients"));

    m_step->setObjectName("step");
    m_step->setAccessibleName(tr("Step"));
    m_step->setPrefix(tr("Step "));
    m_step->setKeyboardTracking(false);
    m_step->setMinimumWidth(fontMetrics().horizontalAdvance("Step 0000") + 24);
    m_step->setToolTip(
        tr("The step whose activations and gradients are shown. A long watched run merges its old steps."));
    auto* corner = new QWidget; // a corner gets the size that is hinted, and only a layout hints at the minimum
    auto* layout = new QHBoxLayout(corner);
    layout->setContentsMargins(0, 0, 0, 2);
    layout->addWidget(m_step);
    setCornerWidget(corner);

    connect(m_step, &QSpinBox::valueChanged, this, [this](int step) {
        m_state.training.chooseStep(static_cast<std::size_t>(step));
        showStep();
    });
    connect(m_findings, &FindingsList::chosen, this, [this](const Finding& finding) {
        if (finding.moment)
            m_state.training.chooseStep(finding.moment->step);
    });
    connect(m_findings, &FindingsList::trainingFixRequested, this, &StepPanel::trainingFixRequested);
    connect(&state.training, &TrainingRuns::changed, this, &StepPanel::refresh);
    connect(&state.training, &TrainingRuns::added, this, [this] {
        if (const TrainingRun& run = *m_state.training.current(); run.program())
            setCurrentIndex(run.report.worstFinding() ? Findings : Headroom);
    });
}

void StepPanel::showStep()
{
    if (currentIndex() == Findings)
        setCurrentIndex(Activations);
}

void StepPanel::showPlaceOf(const Finding& finding)
{
    const Moment moment = finding.moment.value_or(Moment());
    m_state.selection.select(
        {Item::Kind::Module, m_state.model.tree()->findModule(finding.module).value_or(ModuleTree::kRoot)});
    m_state.training.chooseStep(moment.step);
    setCurrentIndex(finding.kind == FindingKind::OverflowAhead ? Headroom
                    : moment.phase == Phase::Forward           ? Activations
                                                               : Gradients);
}

void StepPanel::refresh()
{
    const TrainingRuns& runs = m_state.training;
    const TrainingReport* report = runs.detail() ? &runs.current()->report : nullptr;
    listFindings(report);
    m_forward = {};
    if (report) {
        m_forward.modules = runs.detail()->forward;
        const std::vector<Finding>& all = report->outcome.findings;
        std::copy_if(all.begin(), all.end(), std::back_inserter(m_forward.findings), [&](const Finding& finding) {
            return finding.moment == Moment{runs.step(), Phase::Forward};
        });
    }
    m_ranges->follow(&m_forward);
    m_counts->follow(&m_forward);

    const QSignalBlocker quiet(m_step);
    m_step->setEnabled(report != nullptr);
    const auto [first, end] = report ? runs.stepsOfDetail() : std::pair{runs.step(), runs.step()};
    m_step->setSuffix(first != end           ? tr(" (%1 to %2)").arg(first).arg(end)
                      : first != runs.step() ? tr(" (shows %1)").arg(first)
                                             : QString());
    if (const int last = report ? std::max(static_cast<int>(report->stepCount()) - 1, 0) : 0; m_step->maximum() != last)
        m_step->setMaximum(last);
    if (m_step->value() != static_cast<int>(runs.step()))
        m_step->setValue(static_cast<int>(runs.step()));
}

void StepPanel::listFindings(const TrainingReport* report)
{
    std::vector<Finding> findings;
    std::vector<std::string> notes;
    if (report) {
        findings = report->outcome.findings;
        notes = report->notes();
        if (!report->outcome.advice.reason.empty())
            notes.insert(notes.begin(), report->outcome.advice.reason);
        notes.push_back((report->outcome.program ? "Watched " : "Ran ") + report->runDescription() + '.');
    }
    m_findings->display(findings, notes, report ? report->plan : Plan());
    m_findings->setFixesEnabled(m_state.model.canRun() && !m_state.training.isRunning());
}

} // namespace halfwise
