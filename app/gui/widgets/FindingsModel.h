#pragma once

#include "app/gui/state/ModelState.h"
#include "core/training/TrainingFix.h"

#include <QAbstractListModel>

namespace halfwise {

/// A Qt list model with a paragraph of text for each finding and each note.
class FindingsModel : public QAbstractListModel
{
    Q_OBJECT

public:
    explicit FindingsModel(const ModelState& modelState, QObject* parent = nullptr);

    /// Lists the findings and then the notes. `plan` is the plan that the findings' fixes would edit.
    void setRows(std::vector<Finding> rows, const std::vector<std::string>& notes, const Plan& plan);

    const Finding& findingAt(const QModelIndex& index) const
    {
        return m_rows.at(static_cast<std::size_t>(index.row()));
    }
    std::optional<TrainingFix> trainingFixAt(const QModelIndex& index) const
    {
        return m_trainingFixes.at(static_cast<std::size_t>(index.row()));
    }
    bool isFixable(const QModelIndex& index) const { return !findingAt(index).fix.empty() || trainingFixAt(index); }
    /// Returns the module of the finding in a row, or nothing for a note.
    std::optional<std::size_t> moduleAt(const QModelIndex& index) const;

    int rowCount(const QModelIndex& parent) const override
    {
        return parent.isValid() ? 0 : static_cast<int>(m_rows.size());
    }
    QVariant data(const QModelIndex& index, int role) const override;

private:
    void describeFixes(const Plan& plan);

    const ModelState& m_modelState;
    std::vector<Finding> m_rows; ///< The findings and then the notes. A note has only a severity and a message.
    int m_findingCount = 0;
    std::vector<std::string> m_fixLines;
    std::vector<std::optional<TrainingFix>> m_trainingFixes;
};

} // namespace halfwise
