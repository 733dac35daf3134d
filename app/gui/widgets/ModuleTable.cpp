#include "app/gui/widgets/ModuleTable.h"

#include "app/gui/widgets/MoveActions.h"
#include "app/gui/widgets/Style.h"

#include <QScopedValueRollback>

#include <cmath>

namespace halfwise {
namespace {

constexpr int kSortRole = kItemRole + 1;

std::vector<TableModel::Heading> withNameColumn(std::vector<TableModel::Heading> columns)
{
    columns.insert(columns.begin(),
                   {QObject::tr("Module"),
                    QObject::tr("Each module without its children. Drag it to a lane to move its own code.")});
    return columns;
}

} // namespace

class ModuleTable::Rows : public ItemTableModel
{
public:
    using ItemTableModel::ItemTableModel;

    const std::vector<Row>& rows() const { return m_rows; }
    void setRows(const std::vector<Row>& rows)
    {
        beginResetModel();
        m_rows = rows;
        endResetModel();
    }

    QVariant cellData(const QModelIndex& index, int role) const override
    {
        const auto column = static_cast<std::size_t>(index.column());
        const Row& row = m_rows.at(static_cast<std::size_t>(index.row()));
        const Item item{Item::Kind::OwnCode, row.module};
        const Cell cell = column == 0 ? Cell{m_modelState.nameOf(item), index.row()} : row.cells.at(column - 1);
        const bool isNumber = heading(index.column()).isNumber;
        const double value = cell.value.value_or(-1);
        switch (role) {
        case kItemRole: return QVariant::fromValue(item);
        case kSortRole: return column == 0 || isNumber ? QVariant(std::isnan(value) ? HUGE_VAL : value) : qt(cell.text);
        case Qt::DisplayRole: return qt(cell.text);
        case Qt::ToolTipRole: return isNumber ? QVariant() : plainToolTip({cell.text});
        case Qt::ForegroundRole: return std::isfinite(value) ? QVariant() : severityColor(Severity::Error);
        default: return {};
        }
    }

private:
    std::size_t size() const override { return m_rows.size(); }

    std::vector<Row> m_rows;
};

ModuleTable::ModuleTable(const ModelState& modelState, PlanState& plan, Selection& selection,
                         const std::vector<TableModel::Heading>& columns, QWidget* parent)
    : QTableView(parent), m_selection(selection), m_rows(new Rows(modelState, withNameColumn(columns), this))
{
    m_sorted->setSourceModel(m_rows);
    m_sorted->setSortRole(kSortRole);
    setModel(m_sorted);
    styleAsList(*this);
    setDragDropMode(DragOnly);
    setSortingEnabled(true);
    sortByColumn(0, Qt::AscendingOrder);
    addMoveActions(*this, plan, selection);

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
