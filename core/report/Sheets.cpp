#include "core/report/Sheets.h"

#include <fmt/core.h>

namespace halfwise {

Sheet moduleSheet(const RunReport& report)
{
    Sheet sheet{{{"path", "type", "dtype", "values", "abs_max", "abs_min", "rms", "reference_abs_max", "peak",
                  "headroom", "inf", "nan", "overflow", "underflow", "inherited_error", "own_error", "error"}}};
    const bool hasFormats =
        std::ranges::any_of(report.modules, [](const ModuleReport& module) { return !!module.format; });
    if (hasFormats)
        sheet.rows[0].emplace_back("format");
    for (const std::size_t index : report.executionOrder()) {
        const ModuleReport& module = report.modules[index];
        sheet.rows.push_back({module.path, module.type, std::string(dtypeName(module.dtype)), module.values,
                              module.absMax, module.absMin, module.rms, module.referenceAbsMax, module.peak,
                              module.headroom, module.infinities, module.nans, module.overflow, module.underflow,
                              module.inheritedError, module.ownError, module.error});
        if (hasFormats)
            sheet.rows.back().emplace_back(module.format ? module.format->name() : "");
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
        for (const StepSummary& step : report->steps) {
            sheet.rows.push_back({label, step.step, std::uint64_t{step.skipped}});
            forEachCurve(step, [&](std::string_view name, const auto& value) {
                const bool isAbsent = !step.hasLoss && (name == "loss" || name == "gradient_norm");
                sheet.rows.back().emplace_back(isAbsent ? std::nullopt : std::optional<double>(value));
            });
        }
    }
    return sheet;
}

Sheet rangeSheet(const Record::Ranges& ranges, const ModuleTree& tree)
{
    Sheet sheet{{{"first_step", "last_step", "path", "peak", "headroom"}}};
    for (std::size_t column = 0; column < ranges.steps.size(); ++column) {
        for (std::size_t module = 0; module < tree.modules().size(); ++module) {
            if (!std::isnan(ranges.headroom[column][module]))
                sheet.rows.push_back({ranges.steps[column].first, ranges.steps[column].second,
                                      tree.modules()[module].path, std::optional(ranges.peaks[column][module]),
                                      std::optional(ranges.headroom[column][module])});
        }
    }
    return sheet;
}

} // namespace halfwise
