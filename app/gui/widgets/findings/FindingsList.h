#pragma once

#include "app/gui/state/Selection.h"
#include "app/gui/widgets/findings/FindingsModel.h"

#include <QListView>

namespace halfwise {

/// Lists findings and notes as wrapped text. A click on a finding selects its module.
class FindingsList : public QListView
{
    Q_OBJECT

public:
    explicit FindingsList(const ModelState& modelState, Selection& selection, QWidget* parent = nullptr);

    /// Shows the findings and then the notes. `FindingsModel::setRows` describes the arguments.
    void display(const std::vector<Finding>& findings, const std::vector<std::string>& notes, const Plan& plan,
                 const Fix& offered = {});
    /// Enables or disables the Fix button of every finding.
    void setFixesEnabled(bool enabled);
    /// Returns the selected finding, or else the first, or else null.
    const Finding* currentFinding() const;

signals:
    void chosen(const halfwise::Finding& finding);
    void currentFindingChanged();
    void fixRequested(const halfwise::Fix& fix);
    void trainingFixRequested(halfwise::TrainingFix fix, const halfwise::Finding& finding);

private:
    void choose(const QModelIndex& index, Selection& selection);
    void showRows();

    FindingsModel m_model;
};

} // namespace halfwise
