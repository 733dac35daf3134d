#include "app/gui/diff/DiffRows.h"

#include "core/report/RunReport.h"

namespace halfwise {
namespace {

/// Lists the dtypes of a module's own tensors in one of the checkpoints, that of the worst tensor first.
std::string storedDTypesIn(const CheckpointDiff& diff, const ModuleDiff& module, std::size_t side)
{
    std::vector<std::string> names;
    for (const std::size_t tensor : module.tensors) {
        if (const std::string& name = diff.tensors[tensor].dtypes.at(side); std::ranges::count(names, name) == 0)
            names.push_back(name);
    }
    return listing(names, 2);
}

} // namespace

std::vector<TableModel::Heading> diffHeadings()
{
    return {{QObject::tr("First"), QObject::tr("The dtypes or formats of its tensors in the open checkpoint")},
            {QObject::tr("Second"), QObject::tr("The dtypes or formats of its tensors in the other checkpoint")},
            {QObject::tr("Worst tensor"), QObject::tr("The one of its own tensors with the largest error")},
            {QObject::tr("Error"), QObject::tr("That tensor's L2 distance from the open one, over the open one's norm"),
             true},
            {QObject::tr("Largest change"), QObject::tr("The largest change of one value in its own tensors"), true},
            {QObject::tr("Changed"), QObject::tr("The share of its own values that differ"), true}};
}

std::vector<ModuleTable::Row> diffRowsOf(const CheckpointDiff& diff, const ModuleTree& tree)
{
    std::map<std::size_t, const ModuleDiff*> owners; // by the rank of their worst tensor
    for (const ModuleDiff& module : diff.modules) {
        if (!module.tensors.empty())
            owners[module.tensors[0]] = &module;
    }
    std::vector<ModuleTable::Row> rows;
    for (const auto& [rank, module] : owners) {
        const TensorDiff& worst = diff.tensors[rank];
        ValueChanges own;
        for (const std::size_t tensor : module->tensors)
            own.merge(diff.tensors[tensor].changes);
        rows.push_back({tree.findModule(module->path).value_or(ModuleTree::kRoot),
                        {{storedDTypesIn(diff, *module, 0)},
                         {storedDTypesIn(diff, *module, 1)},
                         {own.changed > 0 ? printable(lastPart(worst.name())) : ""},
                         {errorText(worst.changes.error()), worst.changes.error()},
                         {formatNumber(own.largest, 2), own.largest},
                         {formatPercent(own.changedShare()), own.changedShare()}}});
    }
    return rows;
}

} // namespace halfwise
