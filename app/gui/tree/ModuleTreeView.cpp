#include "app/gui/tree/ModuleTreeView.h"

#include "app/gui/state/Preferences.h"
#include "app/gui/tree/TreeDelegates.h"
#include "app/gui/widgets/MoveActions.h"
#include "app/gui/widgets/Style.h"

#include <QHeaderView>
#include <QScopedValueRollback>

namespace halfwise {

ModuleTreeView::ModuleTreeView(WindowState& state, WeightScan& scan, QWidget* parent)
    : QTreeView(parent), m_state(state), m_model(state, scan)
{
    setAccessibleName(tr("Module tree"));
    setModel(&m_model);
    installTreeDelegates(*this);
    setUniformRowHeights(true);
    setIndentation(10);
    setSelectionMode(ExtendedSelection);
    setDragDropMode(DragOnly);
    addMoveActions(*this, state.plan, state.selection);
    buildHeader();

    OpenModules& open = state.selection.openModules();
    connect(&open, &OpenModules::changed, this, &ModuleTreeView::followOpenModules);
    connect(&m_model, &ModuleTreeModel::modelReset, this, &ModuleTreeView::restoreRows);
    connect(&m_model, &ModuleTreeModel::dataChanged, this, &ModuleTreeView::fitColumns);
    connect(&m_model, &ModuleTreeModel::layoutChanged, this, &ModuleTreeView::fitColumns);
    connect(this, &QTreeView::expanded, this, [this, &open](const QModelIndex& index) {
        if (const std::size_t module = ModuleTreeModel::itemAt(index).index; m_expanded.insert(module).second)
            open.open(module);
    });
    connect(this, &QTreeView::collapsed, this, [this, &open](const QModelIndex& index) {
        if (const std::size_t module = ModuleTreeModel::itemAt(index).index; m_expanded.erase(module) > 0)
            open.close(module);
    });
    connect(this, &QTreeView::activated, this, [this](const QModelIndex& index) {
        if (!m_model.hasChildren(index.siblingAtColumn(0)) && m_state.run.figures())
            emit m_state.selection.operationsWanted();
    });
    connect(&state.selection, &Selection::changed, this, &ModuleTreeView::showSelection);
    connect(selectionModel(), &QItemSelectionModel::selectionChanged, this, [this, &scan](const QItemSelection& added) {
        if (m_selecting || added.isEmpty())
            return;
        const QScopedValueRollback guard(m_selecting, true);
        const Item item = ModuleTreeModel::itemAt(added.last().topLeft());
        m_state.selection.select(item);
        if (item.kind == Item::Kind::Tensor)
            scan.start();
    });
}

void ModuleTreeView::buildHeader()
{
    const std::array<const char*, TreeCells::ColumnCount> widest{"",         "Dtype",   "Stored ",  "512 × 512 × 3 × 3",
                                                                 "999.9 MB", "1.23e10", "Headroom", "0.012%"};
    header()->setStretchLastSection(false);
    header()->setSectionsMovable(false);
    header()->setMinimumSectionSize(fontMetrics().averageCharWidth() * 4);
    header()->setSectionResizeMode(TreeCells::Name, QHeaderView::Stretch);
    header()->setSortIndicator(-1, Qt::AscendingOrder);
    header()->setSortIndicatorClearable(true);
    header()->setContextMenuPolicy(Qt::ActionsContextMenu);
    setSortingEnabled(true);
    for (int column = TreeCells::Planned; column < TreeCells::ColumnCount; ++column) {
        const auto place = static_cast<std::size_t>(column);
        m_widths.at(place) = fontMetrics().horizontalAdvance(widest.at(place)) + 8;
        header()->resizeSection(column, m_widths.at(place));
        const QString key = QStringLiteral("tree/column-%1").arg(column);
        if (const QVariant chosen = Preferences::value(key); chosen.isValid())
            m_chosen.at(place) = chosen.toBool();
        QAction* action = header()->addAction(TreeCells::heading(column));
        action->setCheckable(true);
        connect(action, &QAction::triggered, this, [=, this](bool isShown) {
            Preferences::setValue(key, isShown);
            m_chosen.at(place) = isShown;
            fitColumns();
        });
    }
    header()->addAction(QString())->setSeparator(true);
    header()->addAction(tr("As Many as Fit"), this, [this] {
        Preferences::remove("tree");
        m_chosen = {};
        fitColumns();
    });
}

/// Shows the columns that the user has chosen, and as many others as have something to show and leave the names whole.
void ModuleTreeView::fitColumns()
{
    using enum TreeCells::Column;
    if (!m_state.model.tree())
        return;
    const Widths needed = widthsInSight();
    fitPrecisions(needed.chips);
    const bool hasFormats = !m_state.plan.resolution().formats.empty();
    const std::array byRank = !m_state.run.figures() ? std::array{Planned, Size, Stored, Peak, Shape, Headroom, Error}
                              : hasFormats           ? std::array{Planned, Size, Error, Peak, Headroom, Shape, Stored}
                                                     : std::array{Planned, Headroom, Error, Peak, Size, Shape, Stored};
    const int whole = contentsRect().width() - style()->pixelMetric(QStyle::PM_ScrollBarExtent);
    int room = whole - std::min(needed.names, whole * 2 / 3);
    for (const TreeCells::Column column : byRank)
        room -= m_chosen.at(column).value_or(false) ? m_widths.at(column) : 0;
    for (const TreeCells::Column column : byRank) {
        const bool isBlank = column == Shape ? !needed.hasShapes : m_model.cells().isBlank(column);
        const bool fits = !m_chosen.at(column) && (column == Planned || (m_widths.at(column) <= room && !isBlank));
        room -= fits || column == Size ? m_widths.at(column) : 0; // no lesser column takes the place of Size
        const bool isShown = m_chosen.at(column).value_or(fits || column == header()->sortIndicatorSection());
        setColumnHidden(column, !isShown);
        header()->actions()[column - 1]->setChecked(isShown);
    }
}

void ModuleTreeView::fitPrecisions(int chips)
{
    const auto widthOf = [this](const QString& text) { return fontMetrics().horizontalAdvance(text); };
    const int planned =
        std::max(chips, widthOf("Dtype") + 8) + (m_state.plan.current().autocast ? widthOf("→ fp16 fp32") + 24 : 0);
    int stored = widthOf("Stored ") + 8;
    for (const auto& [name, bytes] : m_state.plan.totals(ModuleTree::kRoot).quantisedBytes)
        stored = std::max(stored, m_state.plan.hasEncodings() ? widthOf(qt(name)) + 10 : 0);
    for (const auto& [column, width] : {std::pair{TreeCells::Planned, planned}, {TreeCells::Stored, stored}}) {
        if (std::exchange(m_widths.at(column), width) != width)
            header()->resizeSection(column, width);
    }
}

ModuleTreeView::Widths ModuleTreeView::widthsInSight() const
{
    constexpr int kMostMeasured = 200; // further rows mostly repeat the first
    Widths widest;
    int measured = 0;
    int rows = 0;
    std::vector<std::pair<QModelIndex, int>> parents{{{}, m_model.isFiltered() ? 0 : 1}};
    for (std::size_t next = 0; next < parents.size() && measured < kMostMeasured; ++next) {
        const auto [parent, depth] = parents[next];
        rows += m_model.rowCount(parent);
        for (int row = 0; row < std::min(m_model.rowCount(parent), kMostMeasured / 5); ++row, ++measured) {
            const QModelIndex index = m_model.index(row, TreeCells::Name, parent);
            widest.names = std::max(widest.names, depth * indentation() + widthOfName(index, fontMetrics()));
            widest.chips = std::max(
                widest.chips, widthOfChip(m_model.cells().mixtureOf(ModuleTreeModel::itemAt(index)), fontMetrics()));
            widest.hasShapes = widest.hasShapes || !index.siblingAtColumn(TreeCells::Shape).data().toString().isEmpty();
            if (isExpanded(index))
                parents.emplace_back(index, depth + 1);
        }
    }
    if (measured >= kMostMeasured || rows > measured) { // a row that was not measured may have any format
        for (const auto& [name, bytes] : m_state.plan.totals(ModuleTree::kRoot).quantisedBytes)
            widest.chips = std::max(widest.chips, widthOfChip({name}, fontMetrics()));
    }
    return widest;
}

void ModuleTreeView::resizeEvent(QResizeEvent* event)
{
    fitColumns();
    QTreeView::resizeEvent(event);
}

void ModuleTreeView::followOpenModules()
{
    if (m_model.isFiltered())
        return;
    const std::set<std::size_t> before = std::exchange(m_expanded, m_state.selection.openModules().all());
    for (const std::size_t module : before) {
        if (!m_expanded.contains(module))
            collapse(m_model.indexOf({Item::Kind::Module, module}));
    }
    for (const std::size_t module : m_expanded) {
        if (!before.contains(module))
            expand(m_model.indexOf({Item::Kind::Module, module}));
    }
    fitColumns();
}

void ModuleTreeView::restoreRows()
{
    setRootIsDecorated(!m_model.isFiltered());
    m_expanded.clear();
    m_model.isFiltered() ? fitColumns() : followOpenModules();
    showSelection();
}

/// Repaints every row in sight. QTreeView would find the place of each row that is named, and leave out their children.
void ModuleTreeView::dataChanged(const QModelIndex& first, const QModelIndex& last, const QList<int>& roles)
{
    QTreeView::dataChanged(first, first.siblingAtColumn(last.column()), roles);
    viewport()->update();
}

void ModuleTreeView::startDrag(Qt::DropActions /*actions*/)
{
    dragToLanes(*this, m_state.model, m_state.plan, selectedItems(*this));
}

void ModuleTreeView::showSelection()
{
    const std::optional<Item> item = m_state.selection.item();
    if (m_selecting || !item)
        return;
    const QScopedValueRollback guard(m_selecting, true);
    const QModelIndex index = m_model.indexOf(*item);
    selectionModel()->setCurrentIndex(index, QItemSelectionModel::ClearAndSelect | QItemSelectionModel::Rows);
    scrollTo(index);
}

void ModuleTreeView::selectMatches()
{
    const QScopedValueRollback guard(m_selecting, true);
    if (!currentIndex().isValid())
        selectionModel()->setCurrentIndex(m_model.index(0, 0, {}), QItemSelectionModel::NoUpdate);
    if (m_model.isFiltered())
        selectAll();
    setFocus();
}

} // namespace halfwise
