#include "app/gui/widgets/ModuleTable.h"

#include "app/gui/widgets/MoveActions.h"
#include "app/gui/widgets/Style.h"

#include <QHeaderView>
#include <QScopedValueRollback>

#include <cmath>

namespace halfwise {
namespace {

constexpr int kSortRole = kItemRole + 1;

} // namespace

class ModuleTable::Rows : public QAbstractTableModel
{
public:
    Rows(const ModelState& modelState, std::vector<Column> columns, QObject* parent)
        : QAbstractTableModel(parent), m_modelState(modelState), m_columns(std::move(columns))
    {
        m_columns.insert(
            m_columns.begin(),
            {tr("Module"), tr("Each module without its children. Drag it to a lane to move its own code.")});
    }

    const std::vector<Row>& rows() const { return m_rows; }
    void setRows(const std::vector<Row>& rows)
    {
        beginResetModel();
        m_rows = rows;
        endResetModel();
    }

    int rowCount(const QModelIndex& parent) const override
    {
        return parent.isValid() ? 0 : static_cast<int>(m_rows.size());
    }
    int columnCount(const QModelIndex& parent) const override
    {
        return parent.isValid() ? 0 : static_cast<int>(m_columns.size());
    }

    QVariant data(const QModelIndex& index, int role) const override
    {
        if (!index.isValid())
            return {};
        const auto column = static_cast<std::size_t>(index.column());
        const Row& row = m_rows.at(static_cast<std::size_t>(index.row()));
        const Item item{Item::Kind::OwnCode, row.module};
        const Cell cell = column == 0 ? Cell{m_modelState.nameOf(item), index.row()} : row.cells.at(column - 1);
        const bool isNumber = m_columns[column].isNumber;
        const double value = cell.value.value_or(-1);
        switch (role) {
        case kItemRole: return QVariant::fromValue(item);
        case kSortRole: return column == 0 || isNumber ? QVariant(std::isnan(value) ? HUGE_VAL : value) : qt(cell.text);
        case Qt::DisplayRole: return qt(cell.text);
        case Qt::TextAlignmentRole: return headerData(index.column(), Qt::Horizontal, role);
        case Qt::ToolTipRole: return isNumber ? QVariant() : plainToolTip({cell.text});
        case Qt::ForegroundRole: return std::isfinite(value) ? QVariant() : severityColor(Severity::Error);
        default: return {};
        }
    }

    QVariant headerData(int section, Qt::Orientation orientation, int role) const override
    {
        if (orientation != Qt::Horizontal || section < 0 || section >= columnCount({}))
            return {};
        const Column& column = m_columns[static_cast<std::size_t>(section)];
        switch (role) {
        case Qt::DisplayRole: return column.title;
        case Qt::ToolTipRole: return column.explanation;
        case Qt::TextAlignmentRole:
            return static_cast<int>((column.isNumber ? Qt::AlignRight : Qt::AlignLeft) | Qt::AlignVCenter);
        case Qt::InitialSortOrderRole: return column.isNumber ? Qt::DescendingOrder : Qt::AscendingOrder;
        default: return {};
        }
    }

    Qt::ItemFlags flags(const QModelIndex& index) const override
    {
        return QAbstractTableModel::flags(index) | (index.isValid() ? Qt::ItemIsDragEnabled : Qt::NoItemFlags);
    }
    QStringList mimeTypes() const override { return {kItemsMimeType}; }
    QMimeData* mimeData(const QModelIndexList& indexes) const override
    {
        return packItems(indexes, m_modelState.generation());
    }

private:
    const ModelState& m_modelState;

    std::vector<Column> m_columns;
    std::vector<Row> m_rows;
};

ModuleTable::ModuleTable(const ModelState& modelState, PlanState& plan, Selection& selection,
                         const std::vector<Column>& columns, QWidget* parent)
    : QTableView(parent), m_modelState(modelState), m_selection(selection), m_rows(new Rows(modelState, columns, this))
{
    m_sorted->setSourceModel(m_rows);
    m_sorted->setSortRole(kSortRole);
    setModel(m_sorted);
    styleAsList(*this);
    setDragDropMode(DragOnly);
    setSortingEnabled(true);
    sortByColumn(0, Qt::AscendingOrder);
    addMoveActions(*this, plan, selection);
    horizontalHeader()->setSectionResizeMode(0, QHeaderView::Stretch);

    connect(&modelState, &ModelState::aboutToOpen, this, [this] { setRows({}); });
    connect(&selection, &Selection::changed, this, &ModuleTable::showSelection);
    connect(selectionModel(), &QItemSelectionModel::selectionChanged, this, [this](const QItemSelection& added) {
        if (m_selecting || added.isEmpty())
            return;
        const QScopedValueRollback guard(m_selecting, true);
        m_selection.select({Item::Kind::Module, added.last().topLeft().data(kItemRole).value<Item>().index});
    });
}

void ModuleTable::setRows(const std::vector<Row>& rows)
{
    {
        const QScopedValueRollback guard(m_selecting, true);
        m_rows->setRows(rows);
    }
    if (!rows.empty())
        showSelection();
}

void ModuleTable::showSelection()
{
    if (m_selecting)
        return;
    const QScopedValueRollback guard(m_selecting, true);
    clearSelection();
    const std::vector<Row>& rows = m_rows->rows();
    const auto row = std::find_if(rows.begin(), rows.end(),
                                  [this](const Row& other) { return other.module == m_selection.module(); });
    selectionModel()->setCurrentIndex(m_sorted->mapFromSource(m_rows->index(static_cast<int>(row - rows.begin()), 0)),
                                      QItemSelectionModel::ClearAndSelect | QItemSelectionModel::Rows);
}

} // namespace halfwise
