#include "app/gui/FindingsPanel.h"

#include "app/gui/Style.h"

#include <QBoxLayout>
#include <QLabel>

namespace halfwise {

FindingsPanel::FindingsPanel(Document& document, QWidget* parent) : QWidget(parent), m_document(document)
{
    m_list->setObjectName("findings");
    m_fix->setObjectName("fix");
    m_fix->setText(tr("Apply Fix"));
    m_fixAll->setObjectName("fixAll");
    m_fixAll->setText(tr("Apply All Fixes"));
    connect(m_fix, &QPushButton::clicked, this, [this] { emit fixRequested(chosenFix()); });
    connect(m_fixAll, &QPushButton::clicked, this, [this] { emit fixRequested(m_document.report()->fix->rules); });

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
    heading->addWidget(m_fix);
    heading->addWidget(m_fixAll);
    setBackgroundRole(QPalette::Base);
    setAutoFillBackground(true);
    auto* layout = new QVBoxLayout(this);
    layout->setContentsMargins(3, 4, 0, 0);
    layout->setSpacing(2);
    layout->addLayout(heading);
    layout->addWidget(m_list);

    for (const auto change : {&Document::opened, &Document::reportChanged})
        connect(&document, change, this, &FindingsPanel::listFindings);
    connect(m_list->selectionModel(), &QItemSelectionModel::selectionChanged, this, &FindingsPanel::refreshButtons);
    for (const auto change : {&Document::opened, &Document::planChanged, &Document::reportChanged})
        connect(&document, change, this, &FindingsPanel::refreshButtons);
}

/// The findings in the order of execution, then the forecast and the notes.
void FindingsPanel::listFindings()
{
    std::vector<Finding> findings;
    std::vector<std::string> notes;
    if (const RunReport* report = m_document.report()) {
        findings = report->findings;
        for (const Prediction& prediction : report->forecast.value_or(std::vector<Prediction>()))
            findings.push_back(prediction.finding);
        if (report->forecast)
            notes.push_back(report->outlook());
        if (report->fix)
            notes.push_back(report->fix->outcome());
        notes.insert(notes.end(), report->notes.begin(), report->notes.end());
        notes.push_back("Ran " + report->circumstances() + ". " + report->verification.sentence());
    }
    m_list->display(findings, notes, m_document.reportedPlan());
}

std::vector<Rule> FindingsPanel::chosenFix() const
{
    if (const Finding* selected = m_list->selected())
        return selected->fix;
    for (const Finding& finding : m_document.report()->findings) {
        if (!finding.fix.empty())
            return finding.fix;
    }
    return {};
}

void FindingsPanel::refreshButtons()
{
    const RunReport* report = m_document.report();
    const auto hasFix = [](const Finding& finding) { return !finding.fix.empty(); };
    const auto count = report ? std::count_if(report->findings.begin(), report->findings.end(), hasFix) : 0;
    m_fix->setVisible(count > 0);
    m_fixAll->setVisible(count > 1 && chosenFix() != report->fix->rules);
    if (count == 0)
        return;
    // A fix was tried on the plan as it ran.
    m_fix->setEnabled(!m_document.isReportStale() && !chosenFix().empty());
    m_fixAll->setEnabled(!m_document.isReportStale());
    m_fix->setToolTip(tr("Adds the selected finding's fix to the plan, and runs again."));
    m_fixAll->setToolTip(plainToolTip({report->fix->outcome()}));
}

} // namespace halfwise
