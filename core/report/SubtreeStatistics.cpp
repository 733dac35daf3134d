#include "core/report/SubtreeStatistics.h"

#include "core/report/HarmlessInfinities.h"

namespace halfwise {

SubtreeStatistics::SubtreeStatistics(const RunReport& report, const ModuleTree& tree, std::size_t module)
    : harmless(modulesWithHarmlessInfinities(report))
{
    for (std::size_t index = module; index < report.modules.size(); ++index) {
        if (const ModuleReport& own = report.modules[index]; own.values > 0 && tree.isWithin(index, module)) {
            exponents.merge(own.exponents);
            values += own.values;
            nonFinite += harmless.contains(own.path) ? 0 : own.infinities + own.nans;
            narrowest = std::min(narrowest, own.dtype);
        }
    }
    for (const OperationReport& operation : report.operations) {
        if (operation.values == 0) // it only keeps the place of a call
            continue;
        if (!tree.isWithin(tree.findModule(operation.module).value_or(ModuleTree::kRoot), module))
            continue;
        if (!firstOverflow && operation.overflow > 0)
            firstOverflow = operations.size();
        operations.push_back(operation);
    }
}

} // namespace halfwise
