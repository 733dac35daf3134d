#include "app/gui/results/ModuleTable.h"

#include "app/gui/Style.h"
#include "app/gui/tree/MoveActions.h"

#include <QHeaderView>
#include <QScopedValueRollback>

#include <cmath>

namespace halfwise {
namespace {

constexpr int kSortRole = kItemRole + 1;

class DraggableRows : public QStandardItemModel
{
public:
    DraggableRows(const Document& document, QObject* parent) : QStandardItemModel(parent), m_document(document) {}

    QStringList mimeTypes() const override { return {kItemsMimeType}; }
    QMimeData* mimeData(const QModelIndexList& indexes) const override
    {
        return packItems(indexes, m_document.generation());
    }
    Qt::DropActions supportedDragActions() const override { return Qt::CopyAction; }

private:
    const Document& m_document;
};

Qt::Alignment alignmentOf(const ModuleTable::Column& column)
{
    return (column.isNumber ? Qt::AlignRight : Qt::AlignLeft) | Qt::AlignVCenter;
}

} // namespace

ModuleTable::ModuleTable(Document& document, const std::vector<Column>& columns, QWidget* parent)
    : QTableView(parent), m_document(document), m_columns(columns), m_model(new DraggableRows(document, this))
{
    m_columns.insert(m_columns.begin(),
                     {tr("Module"), tr("Each module without its children. Drag it to a lane to move its own code.")});
    m_model->setSortRole(kSortRole);
    for (const Column& column : m_columns) {
        auto* heading = new QStandardItem(column.title);
        heading->setToolTip(column.explanation);
        heading->setTextAlignment(alignmentOf(column));
        heading->setData(column.isNumber ? Qt::DescendingOrder : Qt::AscendingOrder, Qt::InitialSortOrderRole);
        m_model->setHorizontalHeaderItem(m_model->columnCount(), heading);
    }
    setModel(m_model);
    styleAsList(*this);
    setEditTriggers(NoEditTriggers);
    setDragDropMode(DragOnly);
    setSortingEnabled(true);
    sortByColumn(0, Qt::AscendingOrder);
    addMoveActions(*this, document);
    horizontalHeader()->setSectionResizeMode(0, QHeaderView::Stretch);

    connect(&document, &Document::aboutToOpen, this, [this] { setRows({}); });
    connect(&document, &Document::selectionChanged, this, &ModuleTable::showSelection);
    connect(selectionModel(), &QItemSelectionModel::selectionChanged, this, [this](const QItemSelection& added) {
        if (m_selecting || added.isEmpty())
            return;
        const QScopedValueRollback guard(m_selecting, true);
        m_document.select({Item::Kind::Module, added.last().topLeft().data(kItemRole).value<Item>().index});
    });
}

void ModuleTable::setRows(const std::vector<Row>& rows)
{
    const QScopedValueRollback guard(m_selecting, true);
    m_model->setRowCount(0);
    for (const Row& row : rows) {
        const Item item{Item::Kind::OwnCode, row.module};
        std::vector<Cell> cells{{m_document.nameOf(item), m_model->rowCount()}};
        cells.insert(cells.end(), row.cells.begin(), row.cells.end());
        QList<QStandardItem*> items;
        for (std::size_t column = 0; column < cells.size(); ++column) {
            const Cell& cell = cells[column];
            QStandardItem* entry = items.emplace_back(new QStandardItem(qt(cell.text)));
            entry->setData(column == 0 || m_columns[column].isNumber ? QVariant(cell.value.value_or(-1))
                                                                     : entry->text(),
                           kSortRole);
            entry->setData(QVariant::fromValue(item), kItemRole);
            entry->setTextAlignment(alignmentOf(m_columns[column]));
            entry->setToolTip(m_columns[column].isNumber ? QString() : plainToolTip({cell.text}));
            if (!std::isfinite(cell.value.value_or(0)))
                entry->setForeground(severityColor(Severity::Error));
        }
        m_model->appendRow(items);
    }
    m_model->sort(horizontalHeader()->sortIndicatorSection(), horizontalHeader()->sortIndicatorOrder());
}

void ModuleTable::showSelection()
{
    if (m_selecting)
        return;
    const QScopedValueRollback guard(m_selecting, true);
    clearSelection();
    for (int row = 0; row < m_model->rowCount(); ++row) {
        if (const QModelIndex index = m_model->index(row, 0);
            index.data(kItemRole).value<Item>().index == m_document.selectedModule())
            selectionModel()->setCurrentIndex(index, QItemSelectionModel::ClearAndSelect | QItemSelectionModel::Rows);
    }
}

} // namespace halfwise
