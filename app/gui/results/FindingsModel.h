#pragma once

#include "app/gui/Document.h"
#include "core/training/TrainingFix.h"

#include <QAbstractListModel>

namespace halfwise {

/// Findings and notes, each as a paragraph.
class FindingsModel : public QAbstractListModel
{
    Q_OBJECT

public:
    explicit FindingsModel(Document& document, QObject* parent = nullptr);

    /// Lists the findings and then the notes. `plan` is the one that the fixes would edit.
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
    /// The module of a finding's row.
    std::optional<std::size_t> moduleAt(const QModelIndex& index) const;

    int rowCount(const QModelIndex& parent) const override
    {
        return parent.isValid() ? 0 : static_cast<int>(m_rows.size());
    }
    QVariant data(const QModelIndex& index, int role) const override;

private:
    void describeFixes(const Plan& plan);

    Document& m_document;
    std::vector<Finding> m_rows; ///< Of a note's row, only the severity and the message are set.
    int m_findingCount = 0;
    std::vector<std::string> m_fixLines;
    std::vector<std::optional<TrainingFix>> m_trainingFixes;
};

} // namespace halfwise
