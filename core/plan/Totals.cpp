#include "core/plan/Totals.h"

#include <algorithm>
#include <numeric>

namespace halfwise {

void Totals::add(DType dtype, std::uint64_t count)
{
    bytes[dtype] += byteSize(dtype, count);
    values += count;
}

std::uint64_t Totals::allBytes() const
{
    return std::accumulate(bytes.begin(), bytes.end(), std::uint64_t{0});
}

Totals sumOfAll(const ModuleTree& tree, const Resolution& resolution)
{
    Totals totals;
    for (std::size_t tensor = 0; tensor < tree.tensors().size(); ++tensor) {
        if (tree.identityOf(tensor) == tensor)
            totals.add(resolution.tensors[tensor], tree.countOf(tensor));
    }
    return totals;
}

std::vector<Totals> sumPerModule(const ModuleTree& tree, const Resolution& resolution)
{
    std::vector<Totals> totals(tree.modules().size());
    for (std::size_t tensor = 0; tensor < tree.tensors().size(); ++tensor) {
        if (!tree.isTied(tensor))
            totals[tree.ownerOf(tensor)].add(resolution.tensors[tensor], tree.countOf(tensor));
    }
    for (std::size_t module = totals.size(); module-- > 1;) {
        Totals& above = totals[tree.modules()[module].parent];
        above.values += totals[module].values;
        std::transform(above.bytes.begin(), above.bytes.end(), totals[module].bytes.begin(), above.bytes.begin(),
                       std::plus());
    }
    // A tied tensor counts once in each module whose subtree holds any of its names.
    std::vector<std::size_t> lastAdded(totals.size(), tree.tensors().size());
    for (std::size_t tensor = 0; tensor < tree.tensors().size(); ++tensor) {
        if (!tree.isTied(tensor) || tree.identityOf(tensor) != tensor)
            continue;
        const DType dtype = resolution.tensors[tensor];
        const std::uint64_t count = tree.countOf(tensor);
        for (const std::size_t name : tree.namesOf(tensor)) {
            for (std::size_t module = tree.ownerOf(name); lastAdded[module] != tensor;
                 module = tree.modules()[module].parent) {
                lastAdded[module] = tensor;
                totals[module].add(dtype, count);
            }
        }
    }
    return totals;
}

} // namespace halfwise
