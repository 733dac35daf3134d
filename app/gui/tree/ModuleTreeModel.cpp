#include "app/gui/tree/ModuleTreeModel.h"

#include "app/gui/widgets/FigureMarks.h"
#include "app/gui/widgets/Style.h"

#include <QFont>
#include <QGuiApplication>

namespace halfwise {
namespace {

quintptr idOf(Item item)
{
    return item.index * 2 + (item.kind == Item::Kind::Tensor ? 1 : 0);
}

std::optional<Item> parentItem(const QModelIndex& parent)
{
    return parent.isValid() ? std::optional(ModuleTreeModel::itemAt(parent)) : std::nullopt;
}

} // namespace

ModuleTreeModel::ModuleTreeModel(WindowState& state, WeightScan& scan, QObject* parent)
    : QAbstractItemModel(parent), m_state(state), m_cells(state, scan)
{
    connect(&state.model, &ModelState::aboutToOpen, this, [this] { beginResetModel(); });
    connect(&state.model, &ModelState::opened, this, [this] {
        m_marks.clear();
        m_cells.forgetFigures();
        arrange(findMatches());
        endResetModel();
    });
    connect(&state.run, &RunState::stalenessChanged, this, [this] { refresh(true); });
    connect(&state.run, &RunState::changed, this, [this] { refresh(true); });
    // Rows that moved with every update of the scan could not be clicked.
    connect(&scan, &WeightScan::changed, this, [this, &scan] { refresh(scan.isFinished()); });
    connect(&state.training, &TrainingRuns::changed, this, [this] {
        if (m_state.model.tree() && findMarks())
            refresh(true);
    });
}

std::vector<const Finding*> ModuleTreeModel::findings() const
{
    std::vector<const Finding*> all;
    const auto add = [&](const std::vector<Finding>& more) {
        for (const Finding& finding : more)
            all.push_back(&finding);
    };
    if (const RunReport* report = m_state.run.currentReport())
        add(report->findings);
    if (const TrainingRun* run = m_state.training.current();
        run && !run->isEarlier() && run->report.plan.trainsLike(m_state.plan.current()))
        add(run->report.outcome.findings);
    return all;
}

bool ModuleTreeModel::findMarks()
{
    // The mark goes on every module above too, so that it shows while they are collapsed.
    const auto before = std::exchange(m_marks, {});
    const ModuleTree& tree = *m_state.model.tree();
    for (const Finding* finding : findings()) {
        for (const std::string& path : finding->modules()) {
            for (auto module = tree.findModule(path); module;
                 module = *module == ModuleTree::kRoot ? std::nullopt : std::optional(tree.modules()[*module].parent)) {
                Severity& gravest = m_marks.try_emplace(*module, finding->severity).first->second;
                gravest = std::min(gravest, finding->severity);
            }
        }
    }
    return m_marks != before;
}

std::optional<std::vector<Item>> ModuleTreeModel::findMatches() const
{
    return m_filter.isEmpty() ? std::nullopt : std::optional(m_filter.matches(m_state.model, m_state.plan, findings()));
}

void ModuleTreeModel::arrange(std::optional<std::vector<Item>> matches)
{
    m_rows.reset(*m_state.model.tree(), std::move(matches),
                 [this](std::vector<Item>& items) { m_cells.sort(items, m_sortColumn, m_sortOrder); });
}

void ModuleTreeModel::setFilter(const QString& text)
{
    m_filter = TreeFilter(text.toStdString());
    if (!m_state.model.tree())
        return;
    if (auto matches = findMatches(); matches != m_rows.matches()) {
        beginResetModel();
        arrange(std::move(matches));
        endResetModel();
    }
}

void ModuleTreeModel::refresh(bool mayReorder)
{
    findMarks();
    m_cells.forgetFigures();
    if (auto matches = m_filter.followsState() ? findMatches() : std::nullopt; matches && matches != m_rows.matches()) {
        beginResetModel();
        arrange(std::move(matches));
        endResetModel();
    } else if (mayReorder && (m_sortColumn == TreeCells::Planned || m_sortColumn >= TreeCells::Size)) {
        sort(m_sortColumn, m_sortOrder);
    } else if (const int rows = rowCount({});
               rows > 0) { // the view takes this for all rows, and repaints those in sight
        emit dataChanged(index(0, 1, {}), index(rows - 1, TreeCells::ColumnCount - 1, {}));
    }
}

void ModuleTreeModel::sort(int column, Qt::SortOrder order)
{
    m_sortColumn = column;
    m_sortOrder = order;
    if (!m_state.model.tree())
        return;
    emit layoutAboutToBeChanged();
    arrange(m_rows.matches());
    const QModelIndexList before = persistentIndexList();
    QModelIndexList after;
    for (const QModelIndex& old : before)
        after += indexOf(itemAt(old), old.column());
    changePersistentIndexList(before, after);
    emit layoutChanged();
}

Item ModuleTreeModel::itemAt(const QModelIndex& index)
{
    return {index.internalId() % 2 == 0 ? Item::Kind::Module : Item::Kind::Tensor, index.internalId() / 2};
}

QModelIndex ModuleTreeModel::indexOf(Item item, int column) const
{
    item.kind = item.kind == Item::Kind::OwnCode ? Item::Kind::Module : item.kind;
    const int row = m_rows.rowOf(item);
    return row < 0 ? QModelIndex() : createIndex(row, column, idOf(item));
}

QModelIndex ModuleTreeModel::index(int row, int column, const QModelIndex& parent) const
{
    return hasIndex(row, column, parent) ? createIndex(row, column, idOf(m_rows.at(parentItem(parent), row)))
                                         : QModelIndex();
}

QModelIndex ModuleTreeModel::parent(const QModelIndex& child) const
{
    const std::optional<Item> above = child.isValid() ? m_rows.parentOf(itemAt(child)) : std::nullopt;
    return above ? indexOf(*above) : QModelIndex();
}

int ModuleTreeModel::rowCount(const QModelIndex& parent) const
{
    return parent.column() > 0 ? 0 : m_rows.count(parentItem(parent));
}

QVariant ModuleTreeModel::foreground(Item item, int column) const
{
    const QPalette palette = QGuiApplication::palette();
    if (column == TreeCells::Shape || column == TreeCells::Stored)
        return mutedText(palette);
    if (column < TreeCells::Peak)
        return {};
    if (item.kind != Item::Kind::Tensor && m_state.run.isStale())
        return palette.color(QPalette::Disabled, QPalette::Text);
    const double value = m_cells.number(item, column).value_or(HUGE_VAL);
    if (column == TreeCells::Headroom) {
        const std::optional<QColor> color = headroomTextColor(value, palette);
        return color ? *color : QVariant();
    }
    return std::isfinite(value) ? QVariant() : severityColor(Severity::Error);
}

QVariant ModuleTreeModel::data(const QModelIndex& index, int role) const
{
    if (!index.isValid())
        return {};
    const Item item = itemAt(index);
    const int column = index.column();
    const bool isModule = item.kind == Item::Kind::Module;
    const bool isName = column == TreeCells::Name;
    switch (role) {
    case kItemRole: return QVariant::fromValue(item);
    case Qt::DisplayRole: return qt(isName && isFiltered() ? m_state.model.nameOf(item) : m_cells.text(item, column));
    case Qt::ToolTipRole: return m_cells.toolTip(item, column);
    case Qt::TextAlignmentRole: return headerData(column, Qt::Horizontal, role);
    case Qt::ForegroundRole: return foreground(item, column);
    case PinnedRole: return m_state.plan.isPinned(item);
    case TiedRole: return m_cells.isTied(item);
    default: break;
    }
    if (role == Qt::DecorationRole && isName && isModule && m_marks.contains(item.index))
        return severityIcon(m_marks.at(item.index));
    if (role == Qt::FontRole && isName && !isModule) {
        QFont font;
        font.setItalic(true);
        return font;
    }
    if (const auto effect = role == AutocastRole ? m_cells.autocastOf(item) : std::nullopt)
        return QVariant::fromValue(*effect);
    if (role == MixtureRole)
        return QVariant::fromValue(m_cells.mixtureOf(item));
    return {};
}

QVariant ModuleTreeModel::headerData(int section, Qt::Orientation orientation, int role) const
{
    if (orientation != Qt::Horizontal || section < 0 || section >= TreeCells::ColumnCount)
        return {};
    const bool isNumber = section >= TreeCells::Size;
    switch (role) {
    case Qt::DisplayRole: return TreeCells::heading(section);
    case Qt::ToolTipRole: return TreeCells::explanation(section);
    case Qt::TextAlignmentRole: return static_cast<int>((isNumber ? Qt::AlignRight : Qt::AlignLeft) | Qt::AlignVCenter);
    case Qt::InitialSortOrderRole:
        return isNumber && section != TreeCells::Headroom ? Qt::DescendingOrder : Qt::AscendingOrder;
    default: return {};
    }
}

Qt::ItemFlags ModuleTreeModel::flags(const QModelIndex& index) const
{
    if (!index.isValid())
        return {};
    const Item item = itemAt(index);
    return Qt::ItemIsSelectable | Qt::ItemIsEnabled |
           (m_state.plan.isMovable(item) ? Qt::ItemIsDragEnabled : Qt::NoItemFlags) |
           (isFiltered() || item.kind == Item::Kind::Tensor ? Qt::ItemNeverHasChildren : Qt::NoItemFlags);
}

QMimeData* ModuleTreeModel::mimeData(const QModelIndexList& indexes) const
{
    return packItems(indexes, m_state.model.generation());
}

} // namespace halfwise
