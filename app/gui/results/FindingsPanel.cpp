#include "app/gui/results/FindingsPanel.h"

#include "app/gui/widgets/StaleOverlay.h"
#include "app/gui/widgets/Style.h"
#include "app/gui/widgets/findings/SourceView.h"

#include <QBoxLayout>
#include <QSplitter>

namespace halfwise {

FindingsPanel::FindingsPanel(const ModelState& modelState, const RunState& run, Selection& selection, QWidget* parent)
    : QWidget(parent), m_run(run), m_list(new FindingsList(modelState, selection))
{
    m_list->setObjectName("findings");
    QSplitter* both = splitterOf(Qt::Horizontal, {{m_list, 42}, {new SourceView(modelState, *m_list), 58}});
    panelLayout(this)->addWidget(fadedWhenStale(modelState, run, both, Preview::Ignored));

    connect(m_list, &FindingsList::fixRequested, this, &FindingsPanel::fixRequested);
    connect(&modelState, &ModelState::opened, this, &FindingsPanel::listFindings);
    connect(&run, &RunState::changed, this, &FindingsPanel::listFindings);
    // A fix was tried on the plan as it ran.
    connect(&run, &RunState::stalenessChanged, this, [this] { m_list->setFixesEnabled(m_run.currentReport()); });
}

void FindingsPanel::listFindings()
{
    const RunReport* report = m_run.report();
    if (!report && m_run.figures()) { // the rows stay until those of the new run come, so that nothing jumps twice
        m_list->setFixesEnabled(false);
        return;
    }
    std::vector<Finding> findings;
    std::vector<std::string> notes;
    if (report) {
        findings = report->findings;
        for (const Prediction& prediction : report->forecast.value_or(std::vector<Prediction>()))
            findings.push_back(prediction.finding);
        if (const std::string errors = report->errorsByOutput(); !errors.empty())
            notes.push_back(errors);
        notes.insert(notes.end(), report->notes.begin(), report->notes.end());
        notes.push_back("Ran " + report->runDescription() + ". " + report->verification.sentence());
    }
    m_list->display(findings, notes, report ? m_run.result()->provenance.plan : Plan(),
                    report && report->fix ? report->fix->changes : Fix());
    m_list->setFixesEnabled(m_run.currentReport());
    emit changed();
}

} // namespace halfwise
