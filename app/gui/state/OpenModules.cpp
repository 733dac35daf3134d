#include "app/gui/state/OpenModules.h"

#include "core/plan/tree/Blocks.h"

namespace halfwise {
namespace {

/// Returns the modules above the repeated blocks. While they have few rows, whole further levels are added.
std::set<std::size_t> openAtFirst(const ModuleTree& tree)
{
    constexpr std::size_t kFewRows = 12;
    constexpr std::size_t kRowsInSight = 40;
    constexpr std::size_t kMostRows = 400;
    const auto rowsOf = [&](std::size_t module) {
        return tree.modules()[module].children.size() + tree.modules()[module].tensors.size();
    };
    std::set<std::size_t> open{ModuleTree::kRoot};
    std::size_t rows = 1 + rowsOf(ModuleTree::kRoot);
    for (const std::size_t module : modulesAboveBlocks(tree)) {
        if (open.contains(tree.modules()[module].parent) && rows + rowsOf(module) <= kMostRows &&
            open.insert(module).second)
            rows += rowsOf(module);
    }
    while (rows < kFewRows) {
        std::vector<std::size_t> level;
        for (const std::size_t module : open) {
            for (const std::size_t child : tree.modules()[module].children) {
                if (!open.contains(child) && !tree.modules()[child].children.empty()) {
                    level.push_back(child);
                    rows += rowsOf(child);
                }
            }
        }
        if (level.empty() || rows > kRowsInSight)
            break;
        open.insert(level.begin(), level.end());
    }
    return open;
}

} // namespace

OpenModules::OpenModules(const ModelState& modelState) : m_modelState(modelState)
{
    connect(&modelState, &ModelState::aboutToOpen, this, [this] {
        m_titleBefore = m_modelState.title();
        for (const std::size_t module : std::exchange(m_open, {}))
            m_openBefore.push_back(m_modelState.tree()->modules()[module].path);
    });
    connect(&modelState, &ModelState::opened, this, [this] {
        const ModuleTree& tree = *m_modelState.tree();
        m_open = openAtFirst(tree);
        if (m_titleBefore != m_modelState.title())
            m_openBefore.clear();
        for (const std::string& path : std::exchange(m_openBefore, {}))
            m_open.insert(tree.findModule(path).value_or(ModuleTree::kRoot));
    });
}

/// Expanding a whole subtree opens thousands of modules one by one, and each plot should be rebuilt once.
void OpenModules::announce()
{
    const auto emitOnce = [this] {
        m_isAnnouncing = false;
        emit changed();
    };
    if (!std::exchange(m_isAnnouncing, true))
        QMetaObject::invokeMethod(this, emitOnce, Qt::QueuedConnection);
}

void OpenModules::open(std::size_t module)
{
    if (!m_open.insert(module).second)
        return;
    const std::vector<Module>& modules = m_modelState.tree()->modules();
    while (modules[module].children.size() == 1 && !modules[modules[module].children[0]].children.empty()) {
        module = modules[module].children[0];
        m_open.insert(module);
    }
    announce();
}

void OpenModules::close(std::size_t module)
{
    if (m_open.erase(module) > 0)
        announce();
}

void OpenModules::showBlocks()
{
    if (!m_modelState.tree())
        return;
    m_open = openAtFirst(*m_modelState.tree());
    announce();
}

} // namespace halfwise
