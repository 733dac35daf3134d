#include "app/gui/weights/Coarseness.h"

#include "app/gui/state/QtText.h"
#include "core/base/Text.h"
#include "core/plan/tree/Blocks.h"

#include <fmt/core.h>

namespace halfwise {
namespace {

/// The tensors that share an encoding.
struct EncodingGroup {
    std::string name;
    std::vector<const std::string*> tensors;
    std::uint64_t bytes = 0;
    std::uint64_t values = 0;

    double bits() const { return 8 * static_cast<double>(bytes) / static_cast<double>(values); }
};

} // namespace

double bitsPerValue(const StoredTensor& tensor)
{
    return 8 * static_cast<double>(tensor.storedBytes()) /
           static_cast<double>(std::max<std::uint64_t>(tensor.data.count(), 1));
}

std::optional<Coarseness> Coarseness::of(const ModuleTree& tree)
{
    std::vector<EncodingGroup> groups;
    for (const StoredTensor& tensor : tree.checkpoint().tensors) {
        if (!tensor.encoding || tensor.tiedTo || tensor.data.count() == 0)
            continue;
        const auto found = std::ranges::find(groups, tensor.encoding->name, &EncodingGroup::name);
        EncodingGroup& group =
            found == groups.end() ? groups.emplace_back(EncodingGroup{tensor.encoding->name}) : *found;
        group.tensors.push_back(&tensor.name);
        group.bytes += tensor.storedBytes();
        group.values += tensor.data.count();
    }
    if (groups.empty())
        return std::nullopt;
    std::ranges::stable_sort(groups, {}, &EncodingGroup::bits);

    const EncodingGroup& coarsest = groups[0];
    std::string summary = fmt::format(
        "The coarsest format is {}, with {} bits a value, in {}: {}.", coarsest.name, formatNumber(coarsest.bits()),
        formatCount(coarsest.tensors.size(), "tensor", "tensors"), describeTensors(tree, coarsest.tensors, 3));
    std::vector<std::string> finer;
    for (const EncodingGroup& group : std::span(groups).subspan(1))
        finer.push_back(fmt::format("{} in {} ({} bits)", formatCount(group.tensors.size()), group.name,
                                    formatNumber(group.bits())));
    if (!finer.empty())
        summary += fmt::format("\nThe file also has {}.", listing(finer, 5));
    return Coarseness{coarsest.name, qt(summary)};
}

} // namespace halfwise
