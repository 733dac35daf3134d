#pragma once

#include "app/gui/results/FindingsModel.h"

#include <QListView>

namespace halfwise {

/// Findings and notes as wrapped text. A click on a finding selects its module.
class FindingsList : public QListView
{
    Q_OBJECT

public:
    explicit FindingsList(Document& document, QWidget* parent = nullptr);

    /// `plan` is the one that their fixes would edit.
    void display(std::vector<Finding> findings, const std::vector<std::string>& notes, const Plan& plan);
    /// Each finding that has a fix has a button for it.
    void setFixesEnabled(bool enabled);
    /// Copies the replacement of the selected finding or, with none selected, the first. Hidden if there is none.
    QAction& copyAction() const { return *m_copy; }

signals:
    void chosen(const halfwise::Finding& finding);
    void fixRequested(const std::vector<halfwise::Rule>& rules);
    void trainingFixRequested(halfwise::TrainingFix fix);

private:
    /// Null if no row is selected.
    const Finding* selected() const;
    const Finding* withReplacement() const;

    FindingsModel m_model;
    QAction* m_copy = nullptr;
};

} // namespace halfwise
