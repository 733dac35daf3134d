#pragma once

#include "app/gui/state/Selection.h"
#include "app/gui/widgets/FindingsModel.h"

#include <QListView>

namespace halfwise {

/// Lists findings and notes as wrapped text. A click on a finding selects its module.
class FindingsList : public QListView
{
    Q_OBJECT

public:
    explicit FindingsList(const ModelState& modelState, Selection& selection, QWidget* parent = nullptr);

    /// Shows the findings and then the notes. `plan` is the plan that the findings' fixes would edit.
    void display(std::vector<Finding> findings, const std::vector<std::string>& notes, const Plan& plan);
    /// Enables or disables the Fix button of every finding.
    void setFixesEnabled(bool enabled);
    /// Returns the action that copies the selected finding's replacement line or, with no selection, the first
    /// replacement. The action is hidden while there is nothing to copy.
    QAction& copyAction() const { return *m_copy; }

signals:
    void chosen(const halfwise::Finding& finding);
    void fixRequested(const halfwise::Fix& fix);
    void trainingFixRequested(halfwise::TrainingFix fix, const halfwise::Finding& finding);

private:
    /// Returns the selected finding, or null if no row is selected.
    const Finding* selected() const;
    const Finding* withReplacement() const;

    FindingsModel m_model;
    QAction* m_copy = nullptr;
};

} // namespace halfwise
