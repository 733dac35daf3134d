#include "core/plan/tree/ModuleTree.h"

#include "core/base/Error.h"
#include "core/base/Text.h"
#include "core/checkpoint/Limits.h"

#include <algorithm>

namespace halfwise {
namespace {

std::optional<std::size_t> lookUp(const auto& index, const std::string& name)
{
    const auto found = index.find(name);
    return found == index.end() ? std::nullopt : std::optional(found->second);
}

} // namespace

ModuleTree::ModuleTree(std::shared_ptr<const Checkpoint> checkpoint)
    : m_checkpoint(std::move(checkpoint)), m_modules(1), m_names(m_checkpoint->tensors.size())
{
    m_facts.reserve(tensors().size());
    m_tensorIndex.reserve(tensors().size());
    m_moduleIndex.reserve(tensors().size());
    m_moduleIndex.emplace("", kRoot);
    for (const StoredModule& stored : m_checkpoint->modules) {
        Module& module = m_modules[addModule(stored.path)];
        module.type = stored.type;
        module.isLinear = stored.isLinear.value_or(stored.type == "Linear");
        if (const auto first = stored.sameAs ? findModule(*stored.sameAs) : std::nullopt)
            module.identity = m_modules[*first].identity;
    }
    std::size_t owner = kRoot;
    for (std::size_t index = 0; index < tensors().size(); ++index) {
        const StoredTensor& tensor = tensors()[index];
        if (parentPath(tensor.name) != m_modules[owner].path)
            owner = addModule(std::string(parentPath(tensor.name)));
        m_facts.push_back({tensor.data.count(), static_cast<std::uint32_t>(owner),
                           static_cast<std::uint32_t>(tensor.tiedTo.value_or(index)), tensor.isConvertible(), false});
        m_modules[owner].tensors.push_back(index);
        m_names[identityOf(index)].push_back(index);
        m_tensorIndex.emplace(tensor.name, index);
    }
    for (Facts& facts : m_facts)
        facts.isTied = m_names[facts.identity].size() > 1;
}

std::size_t ModuleTree::addModule(const std::string& path)
{
    if (const auto known = findModule(path))
        return *known;
    if (static_cast<std::size_t>(std::count(path.begin(), path.end(), '.')) >= kMaxDepth)
        throw badInput(
            "The name '{}...' is nested more than {} modules deep, so {} is probably damaged. Save it again.",
            path.substr(0, 60), kMaxDepth, m_checkpoint->file ? m_checkpoint->path().string() : "the checkpoint");
    if (m_modules.size() > kMaxModules || (m_pathBytes += path.size()) > kMaxNameBytes)
        throw badInput("The names in {} make over {} modules, or over {} of their paths, which is more than Halfwise "
                       "opens. Split it into several checkpoints.",
                       m_checkpoint->file ? m_checkpoint->path().string() : "the checkpoint", formatCount(kMaxModules),
                       formatBytes(kMaxNameBytes));
    const std::size_t parent = addModule(std::string(parentPath(path)));
    const std::size_t index = m_modules.size();
    m_modules.push_back({path, {}, parent, index, {}, {}});
    m_modules[parent].children.push_back(index);
    m_moduleIndex.emplace(path, index);
    return index;
}

bool ModuleTree::isWithin(std::size_t module, std::size_t ancestor) const
{
    while (module > ancestor)
        module = m_modules[module].parent;
    return module == ancestor;
}

std::string ModuleTree::kindOf(std::size_t module) const
{
    const Module& own = m_modules[module];
    for (const WeightSet& set : m_checkpoint->sets) {
        if (set.path == own.path)
            return fmt::format("{}{}{}", set.label(), own.type.empty() ? "" : ", ", own.type);
    }
    return own.type;
}

std::optional<std::size_t> ModuleTree::findModule(const std::string& path) const
{
    return lookUp(m_moduleIndex, path);
}

std::optional<std::size_t> ModuleTree::findTensor(const std::string& name) const
{
    return lookUp(m_tensorIndex, name);
}

} // namespace halfwise
