#include "core/plan/Runtimes.h"

#include "core/base/Text.h"

#include <algorithm>

namespace halfwise {

bool isServedByOlderVllm(const LowBitFormat& format)
{
    return format.bits == 4 || format.bits == 8;
}

std::vector<std::string> splitJoinedLayers(const ModuleTree& tree, const Resolution& resolution,
                                           const SavedResolution& saved)
{
    std::vector<std::size_t> weights;
    for (const LinearLayer& layer : linearLayersOf(tree, saved)) {
        if (layer.weight)
            weights.push_back(*layer.weight);
    }
    const auto formatOf = [&](std::size_t weight) { return resolution.precisionOfTensor(tree, weight).format(); };
    std::vector<std::string> paths;
    for (const std::vector<std::size_t>& group : joinedWeights(tree, weights)) {
        if (std::ranges::count(group, formatOf(group[0]), formatOf) == std::ssize(group))
            continue;
        for (const std::size_t weight : group)
            paths.emplace_back(parentPath(tree.tensors()[weight].name));
        break;
    }
    return paths;
}

std::vector<std::string> runtimesFor(const ModuleTree& tree, const Resolution& resolution, const SavedResolution& saved)
{
    std::vector<std::string> runtimes{"transformers", "vllm", "older vllm"};
    if (!splitJoinedLayers(tree, resolution, saved).empty())
        runtimes.resize(1);
    else if (!std::ranges::all_of(resolution.formats,
                                  [](auto& entry) { return isServedByOlderVllm(entry.second.format); }))
        runtimes.resize(2);
    return runtimes;
}

std::string describeRuntimes(const std::vector<std::string>& runtimes)
{
    if (runtimes.empty())
        return "Only a model of transformers can be exported with formats. halfwise.apply gives this one their values.";
    if (runtimes.size() < 2)
        return "Its formats load in transformers, and not in vLLM.";
    return runtimes.size() == 2
               ? "Its formats load in transformers and recent vLLM. Older vLLM serves only 4 and 8 bits."
               : "Its formats load in transformers and vLLM, since all have 4 or 8 bits.";
}

} // namespace halfwise
