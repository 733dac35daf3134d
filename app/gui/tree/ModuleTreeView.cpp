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
    setIndentation(12);
    setSelectionMode(ExtendedSelection);
    setDragDropMode(DragOnly);
    addMoveActions(*this, state.plan, state.selection);
    buildHeader();

    connect(&state.model, &ModelState::aboutToOpen, this, [this] {
        for (const std::size_t module : std::exchange(m_expanded, {}))
            m_expandedBefore.push_back(m_state.model.tree()->modules()[module].path);
    });
    connect(&state.model, &ModelState::opened, this, [this] {
        constexpr std::size_t kFewModules = 40;
        const std::vector<Module>& modules = m_state.model.tree()->modules();
        m_expanded.insert(ModuleTree::kRoot);
        for (const std::string& path : std::exchange(m_expandedBefore, {}))
            m_expanded.insert(m_state.model.tree()->findModule(path).value_or(ModuleTree::kRoot));
        for (const std::size_t child : modules[ModuleTree::kRoot].children) {
            if (modules.size() <= kFewModules || modules[ModuleTree::kRoot].children.size() <= 2)
                m_expanded.insert(child);
        }
        restoreRows();
    });
    connect(&state.model, &ModelState::opened, this, &ModuleTreeView::fitPrecisions);
    connect(&state.plan, &PlanState::changed, this, &ModuleTreeView::fitPrecisions);
    connect(&m_model, &ModuleTreeModel::modelReset, this, &ModuleTreeView::restoreRows);
    connect(this, &QTreeView::expanded, this,
            [this](const QModelIndex& index) { m_expanded.insert(ModuleTreeModel::itemAt(index).index); });
    connect(this, &QTreeView::collapsed, this,
            [this](const QModelIndex& index) { m_expanded.erase(ModuleTreeModel::itemAt(index).index); });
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
    const std::array<const char*, TreeCells::ColumnCount> widest{
        "", "fp16 ▬▬▬", "Stored ", "512 × 512 × 3 × 3", "999.9 MB", "0.00123", "Headroom", "0.00012"};
    header()->setStretchLastSection(false);
    header()->setSectionsMovable(false);
    header()->setSectionResizeMode(TreeCells::Name, QHeaderView::Stretch);
    header()->setSortIndicator(-1, Qt::AscendingOrder);
    header()->setSortIndicatorClearable(true);
    header()->setContextMenuPolicy(Qt::ActionsContextMenu);
    setSortingEnabled(true);
    for (int column = TreeCells::Planned; column < TreeCells::ColumnCount; ++column) {
        const auto place = static_cast<std::size_t>(column);
        m_widths.at(place) = fontMetrics().horizontalAdvance(widest.at(place)) + 10;
        header()->resizeSection(column, m_widths.at(place));
        const QString key = QStringLiteral("tree/column-%1").arg(column);
        if (const QVariant chosen = Preferences().value(key); chosen.isValid())
            m_chosen.at(place) = chosen.toBool();
        QAction* action = header()->addAction(TreeCells::heading(column));
        action->setCheckable(true);
        connect(action, &QAction::triggered, this, [=, this](bool isShown) {
            Preferences().setValue(key, isShown);
            m_chosen.at(place) = isShown;
            fitColumns();
        });
    }
    header()->addAction(QString())->setSeparator(true);
    header()->addAction(tr("As Many as Fit"), this, [this] {
        Preferences().remove("tree");
        m_chosen = {};
        fitColumns();
    });
}

/// Shows the columns that the user has chosen, and as many others as leave the names some room.
void ModuleTreeView::fitColumns()
{
    using enum TreeCells::Column;
    const bool hasFormats = !m_state.plan.resolution().formats.empty();
    const std::array byRank = m_state.model.canRun() && hasFormats
                                  ? std::array{Planned, Size, Error, Peak, Headroom, Shape, Stored}
                              : m_state.model.canRun() || m_state.model.isRecord()
                                  ? std::array{Planned, Size, Peak, Headroom, Error, Shape, Stored}
                                  : std::array{Planned, Size, Stored, Peak, Shape, Headroom, Error};
    int room = width() - fontMetrics().averageCharWidth() * (m_model.isFiltered() ? 40 : 27);
    for (const TreeCells::Column column : byRank)
        room -= m_chosen.at(column).value_or(false) ? m_widths.at(column) : 0;
    for (const TreeCells::Column column : byRank) {
        const bool fits = !m_chosen.at(column) && (m_widths.at(column) <= room || column == Planned);
        room -= fits ? m_widths.at(column) : 0;
        const bool isShown = m_chosen.at(column).value_or(fits || column == header()->sortIndicatorSection());
        setColumnHidden(column, !isShown);
        header()->actions()[column - 1]->setChecked(isShown);
    }
}

void ModuleTreeView::fitPrecisions()
{
    int chip = 0;
    for (const auto& [name, bytes] : m_state.plan.totals(ModuleTree::kRoot).quantisedBytes)
        chip = std::max(chip, fontMetrics().horizontalAdvance(qt(name)) + 18);
    const int planned = std::max(chip, fontMetrics().horizontalAdvance("fp16 ▬▬▬") + 10) +
                        (m_state.plan.current().autocast ? fontMetrics().horizontalAdvance("→ fp16 fp32") + 24 : 0);
    const int stored =
        std::max(m_state.plan.hasEncodings() ? chip - 8 : 0, fontMetrics().horizontalAdvance("Stored ") + 10);
    for (const auto& [column, width] : {std::pair{TreeCells::Planned, planned}, {TreeCells::Stored, stored}}) {
        if (std::exchange(m_widths.at(column), width) != width) {
            header()->resizeSection(column, width);
            fitColumns();
        }
    }
}

void ModuleTreeView::resizeEvent(QResizeEvent* event)
{
    fitColumns();
    QTreeView::resizeEvent(event);
}

void ModuleTreeView::restoreRows()
{
    setRootIsDecorated(!m_model.isFiltered());
    fitColumns();
    for (const std::size_t module : m_model.isFiltered() ? std::set<std::size_t>() : m_expanded)
        expand(m_model.indexOf({Item::Kind::Module, module}));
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
