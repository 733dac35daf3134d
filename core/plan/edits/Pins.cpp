#include "core/plan/edits/Pins.h"

#include "core/plan/Resolution.h"

namespace halfwise {
namespace {

void mark(Pinned& pinned, const std::vector<std::string>& matches, const ModuleTree& tree, bool holds)
{
    for (const Reach& reach : reachesOf(matches, tree)) {
        for (const std::size_t module : reach.modules)
            pinned.modules[module] = holds;
        for (const std::size_t tensor : reach.tensors)
            pinned.tensors[tensor] = holds;
    }
    for (std::size_t module = 0; module < pinned.modules.size(); ++module)
        pinned.modules[module] = pinned.modules[tree.modules()[module].identity];
    for (std::size_t tensor = 0; tensor < pinned.tensors.size(); ++tensor)
        pinned.tensors[tensor] = pinned.tensors[tree.identityOf(tensor)];
}

} // namespace

Pinned Pinned::by(const std::vector<std::string>& pins, const ModuleTree& tree)
{
    Pinned pinned{std::vector<bool>(tree.modules().size()), std::vector<bool>(tree.tensors().size())};
    if (!pins.empty())
        mark(pinned, pins, tree, true);
    return pinned;
}

void Pinned::release(const std::vector<std::string>& matches, const ModuleTree& tree)
{
    mark(*this, matches, tree, false);
    // A module's pin would hold its tensors again.
    for (std::size_t tensor = 0; tensor < tensors.size(); ++tensor) {
        if (!tensors[tensor] && tree.tensors()[tensor].isConvertible())
            modules[tree.ownerOf(tensor)] = false;
    }
}

std::vector<std::string> Pinned::matches(const ModuleTree& tree) const
{
    std::vector<std::string> pins = matchesOfModules(modules, tree);
    for (std::size_t tensor = 0; tensor < tensors.size(); ++tensor) {
        if (tensors[tensor] && !modules[tree.ownerOf(tensor)])
            pins.push_back(literalMatch(tree.tensors()[tensor].name));
    }
    return pins;
}

} // namespace halfwise
