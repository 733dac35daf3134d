#pragma once

#include "app/gui/Document.h"
#include "core/report/training/Cure.h"

#include <QAbstractListModel>

namespace halfwise {

/// Findings and notes, each as a paragraph.
class FindingsModel : public QAbstractListModel
{
    Q_OBJECT

public:
    explicit FindingsModel(Document& document, QObject* parent = nullptr);

    /// A note is a finding of no kind. `plan` is the one that the fixes would edit.
    void setRows(std::vector<Finding> rows, const Plan& plan);

    const Finding& findingAt(const QModelIndex& index) const
    {
        return m_rows.at(static_cast<std::size_t>(index.row()));
    }
    std::optional<Cure> cureAt(const QModelIndex& index) const
    {
        return m_cures.at(static_cast<std::size_t>(index.row()));
    }
    bool isFixable(const QModelIndex& index) const { return !findingAt(index).fix.empty() || cureAt(index); }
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
    std::vector<Finding> m_rows;
    std::vector<std::string> m_fixLines;
    std::vector<std::optional<Cure>> m_cures;
};

} // namespace halfwise
