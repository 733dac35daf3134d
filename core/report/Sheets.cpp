#include "core/report/Sheets.h"

#include <fmt/core.h>

namespace halfwise {

Sheet moduleSheet(const RunReport& report)
{
    Sheet sheet{{{"path", "type", "dtype", "values", "abs_max", "abs_min", "rms", "reference_abs_max", "peak",
                  "headroom", "inf", "nan", "overflow", "underflow", "inherited_error", "own_error", "error"}}};
    for (const std::size_t index : report.executionOrder()) {
        const ModuleReport& module = report.modules[index];
        sheet.rows.push_back({module.path, module.type, std::string(dtypeName(module.dtype)), module.values,
                              module.absMax, module.absMin, module.rms, module.referenceAbsMax, module.peak,
                              module.headroom, module.infinities, module.nans, module.overflow, module.underflow,
                              module.inheritedError, module.ownError, module.error});
    }
    return sheet;
}

Sheet exponentSheet(const RunReport& report)
{
    ExponentHistogram all;
    for (const ModuleReport& module : report.modules)
        all.merge(module.exponents);
    Sheet sheet{{{"path", "dtype", "values"}}};
    for (int exponent = all.first; exponent < all.end(); ++exponent)
        sheet.rows[0].emplace_back(fmt::format("2^{}", exponent));
    for (const std::size_t index : report.executionOrder()) {
        const ModuleReport& module = report.modules[index];
        sheet.rows.push_back({module.path, std::string(dtypeName(module.dtype)), module.values});
        for (int exponent = all.first; exponent < all.end(); ++exponent)
            sheet.rows.back().emplace_back(module.exponents.at(exponent));
    }
    return sheet;
}

Sheet batchSheet(const RunReport& report)
{
    Sheet sheet{{{"batch", "loss", "reference_loss", "error"}}};
    for (const BatchReport& batch : report.batches)
        sheet.rows.push_back({sheet.rows.size(), batch.loss, batch.referenceLoss, batch.error});
    return sheet;
}

Sheet stepSheet(const std::vector<const TrainingReport*>& reports)
{
    Sheet sheet{{{"run", "step", "skipped"}}};
    const StepSummary names;
    forEachCurve(names, [&](const char* name, const auto& /*value*/) { sheet.rows[0].emplace_back(name); });
    for (const TrainingReport* report : reports) {
        const std::string label = report->label();
        for (std::size_t index = 0; index < report->steps.size(); ++index) {
            sheet.rows.push_back({label, index, std::uint64_t{report->steps[index].skipped}});
            forEachCurve(report->steps[index], [&](const char* /*name*/, const auto& value) {
                sheet.rows.back().emplace_back(std::optional<double>(value));
            });
        }
    }
    return sheet;
}

} // namespace halfwise
