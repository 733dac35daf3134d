#include "app/gui/results/FindingsPanel.h"

#include "app/gui/widgets/Style.h"

#include <QBoxLayout>
#include <QLabel>

namespace halfwise {

FindingsPanel::FindingsPanel(const ModelState& modelState, const RunState& run, Selection& selection, QWidget* parent)
    : QWidget(parent), m_run(run), m_list(new FindingsList(modelState, selection))
{
    m_list->setObjectName("findings");
    m_fixAll->setObjectName("fixAll");
    m_fixAll->setText(tr("Fix All"));
    connect(m_list, &FindingsList::fixRequested, this, &FindingsPanel::fixRequested);
    connect(m_fixAll, &QPushButton::clicked, this, [this] { emit fixRequested(m_run.report()->fix->changes); });

    auto* heading = new QHBoxLayout;
    heading->setContentsMargins(5, 0, 4, 0);
    heading->addWidget(new QLabel(tr("<b>Findings</b>")), 1);
    auto* copy = new QPushButton(m_list->copyAction().text());
    copy->setObjectName("copyReplacement");
    copy->setToolTip(m_list->copyAction().toolTip());
    copy->hide();
    connect(copy, &QPushButton::clicked, &m_list->copyAction(), &QAction::trigger);
    connect(&m_list->copyAction(), &QAction::visibleChanged, copy,
            [this, copy] { copy->setVisible(m_list->copyAction().isVisible()); });
    heading->addWidget(copy);
    heading->addWidget(m_fixAll);
    setBackgroundRole(QPalette::Base);
    setAutoFillBackground(true);
    auto* layout = new QVBoxLayout(this);
    layout->setContentsMargins(3, 4, 0, 0);
    layout->setSpacing(2);
    layout->addLayout(heading);
    layout->addWidget(m_list);

    connect(&modelState, &ModelState::opened, this, &FindingsPanel::listFindings);
    connect(&run, &RunState::changed, this, &FindingsPanel::listFindings);
    connect(&modelState, &ModelState::opened, this, &FindingsPanel::refreshButtons);
    connect(&run, &RunState::stalenessChanged, this, &FindingsPanel::refreshButtons);
    connect(&run, &RunState::changed, this, &FindingsPanel::refreshButtons);
}

/// Lists the findings in the order of execution, then the forecast and the notes.
void FindingsPanel::listFindings()
{
    std::vector<Finding> findings;
    std::vector<std::string> notes;
    if (const RunReport* report = m_run.report()) {
        findings = report->findings;
        for (const Prediction& prediction : report->forecast.value_or(std::vector<Prediction>()))
            findings.push_back(prediction.finding);
        if (report->forecast)
            notes.push_back(report->forecastSummary());
        if (const std::string errors = report->errorsByOutput(); !errors.empty())
            notes.push_back(errors);
        if (report->fix)
            notes.push_back(report->fix->outcome());
        notes.insert(notes.end(), report->notes.begin(), report->notes.end());
        notes.push_back("Ran " + report->runDescription() + ". " + report->verification.sentence());
    }
    m_list->display(findings, notes, m_run.result() ? m_run.result()->provenance.plan : Plan());
}

void FindingsPanel::refreshButtons()
{
    const RunReport* report = m_run.report();
    const auto hasFix = [](const Finding& finding) { return !finding.fix.empty(); };
    const auto count = report ? std::count_if(report->findings.begin(), report->findings.end(), hasFix) : 0;
    // A fix was tried on the plan as it ran.
    m_list->setFixesEnabled(!m_run.isStale());
    m_fixAll->setEnabled(!m_run.isStale());
    m_fixAll->setVisible(count > 1 && report->fix);
    m_fixAll->setToolTip(report && report->fix ? plainToolTip({report->fix->outcome()}) : QString());
}

} // namespace halfwise
