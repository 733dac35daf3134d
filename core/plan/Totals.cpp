#include "core/plan/Totals.h"

#include "core/checkpoint/lowbit/PackedLayout.h"

#include <algorithm>
#include <numeric>

namespace halfwise {

void Totals::add(const ModuleTree& tree, const Resolution& resolution, std::size_t tensor)
{
    const DType dtype = resolution.tensors[tensor];
    values += tree.countOf(tensor);
    if (const auto planned = resolution.formats.find(tensor); planned != resolution.formats.end()) {
        const LowBitFormat& format = planned->second.format;
        quantisedBytes[format.name()] += packedByteCount(format, dtype, tree.tensors()[tensor].data.shape);
    } else if (!tree.isConvertible(tensor) && tree.tensors()[tensor].encoding) {
        quantisedBytes[tree.tensors()[tensor].encoding->name] += tree.tensors()[tensor].encoding->bytes;
    } else {
        bytes[dtype] += byteSize(dtype, tree.countOf(tensor));
    }
}

void Totals::add(const Totals& other)
{
    values += other.values;
    std::transform(bytes.begin(), bytes.end(), other.bytes.begin(), bytes.begin(), std::plus());
    for (const auto& [name, size] : other.quantisedBytes)
        quantisedBytes[name] += size;
}

std::uint64_t Totals::allBytes() const
{
    std::uint64_t all = std::accumulate(bytes.begin(), bytes.end(), std::uint64_t{0});
    for (const auto& [name, size] : quantisedBytes)
        all += size;
    return all;
}

std::uint64_t Totals::bytesIn(Precision precision) const
{
    const std::optional<DType> dtype = precision.dtype();
    return dtype ? bytes[*dtype] : quantisedBytes.empty() ? 0 : bytesIn(precision.name());
}

std::uint64_t Totals::bytesIn(const std::string& name) const
{
    const auto quantised = quantisedBytes.find(name);
    const std::optional<DType> dtype = dtypeFromName(name);
    return (quantised == quantisedBytes.end() ? 0 : quantised->second) + (dtype ? bytes[*dtype] : 0);
}

std::vector<Totals::Share> Totals::shares() const
{
    std::vector<Share> all;
    for (const DTypeInfo& row : kDTypes) {
        if (const std::uint64_t size = bytesIn(std::string(row.name)); size > 0)
            all.emplace_back(row.name, size);
    }
    std::ranges::copy_if(quantisedBytes, std::back_inserter(all),
                         [](const auto& share) { return !dtypeFromName(share.first); });
    return all;
}

Totals sumOfAll(const ModuleTree& tree, const Resolution& resolution)
{
    Totals totals;
    for (std::size_t tensor = 0; tensor < tree.tensors().size(); ++tensor) {
        if (tree.identityOf(tensor) == tensor)
            totals.add(tree, resolution, tensor);
    }
    return totals;
}

std::vector<Totals> sumPerModule(const ModuleTree& tree, const Resolution& resolution)
{
    std::vector<Totals> totals(tree.modules().size());
    for (std::size_t tensor = 0; tensor < tree.tensors().size(); ++tensor) {
        if (!tree.isTied(tensor))
            totals[tree.ownerOf(tensor)].add(tree, resolution, tensor);
    }
    for (std::size_t module = totals.size(); module-- > 1;)
        totals[tree.modules()[module].parent].add(totals[module]);
    // A tied tensor counts once in each module whose subtree holds any of its names.
    std::vector<std::size_t> lastAdded(totals.size(), tree.tensors().size());
    for (std::size_t tensor = 0; tensor < tree.tensors().size(); ++tensor) {
        if (!tree.isTied(tensor) || tree.identityOf(tensor) != tensor)
            continue;
        for (const std::size_t name : tree.namesOf(tensor)) {
            for (std::size_t module = tree.ownerOf(name); lastAdded[module] != tensor;
                 module = tree.modules()[module].parent) {
                lastAdded[module] = tensor;
                totals[module].add(tree, resolution, tensor);
            }
        }
    }
    return totals;
}

} // namespace halfwise
