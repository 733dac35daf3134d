#pragma once

#include "app/gui/Document.h"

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
    /// The module of a finding's row.
    std::optional<std::size_t> moduleAt(const QModelIndex& index) const;

    int rowCount(const QModelIndex& parent) const override
    {
        return parent.isValid() ? 0 : static_cast<int>(m_rows.size());
    }
    QVariant data(const QModelIndex& index, int role) const override;

private:
    Document& m_document;
    std::vector<Finding> m_rows;
    std::vector<std::string> m_fixLines;
};

} // namespace halfwise
