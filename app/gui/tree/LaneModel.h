#pragma once

#include "app/gui/Document.h"

#include <QAbstractTableModel>

namespace halfwise {

/// What has one dtype, in as few rows as possible: a module stands for everything beneath it that agrees with it.
class LaneModel : public QAbstractTableModel
{
    Q_OBJECT

public:
    enum Column { NameColumn, SizeColumn, ColumnCount };

    LaneModel(Document& document, Precision precision, QObject* parent = nullptr);

    int rowCount(const QModelIndex& parent) const override
    {
        return parent.isValid() ? 0 : static_cast<int>(m_rows.size());
    }
    int columnCount(const QModelIndex& parent) const override { return parent.isValid() ? 0 : ColumnCount; }
    QVariant data(const QModelIndex& index, int role) const override;
    Qt::ItemFlags flags(const QModelIndex& index) const override;
    QStringList mimeTypes() const override { return {kItemsMimeType}; }
    QMimeData* mimeData(const QModelIndexList& indexes) const override;

private:
    struct Row {
        Item item;
        std::uint64_t bytes;
    };

    void rebuild();
    void collect(std::size_t index);

    Document& m_document;
    Precision m_precision;
    std::vector<Row> m_rows;
};

} // namespace halfwise
