#include "core/report/HarmlessInfinities.h"

#include <algorithm>
#include <cmath>

namespace halfwise {
namespace {

bool hasOverflowOrNan(const ModuleReport& module)
{
    return module.overflow + module.nans > 0;
}

/// Returns the paths of the modules that take or return inf or NaN where the reference has none, and of their
/// ancestors.
std::set<std::string_view> modulesReachedByFaults(const RunReport& report)
{
    std::set<std::string_view> reached;
    for (const ModuleReport& module : report.modules) {
        if (std::isfinite(module.error.value_or(0)) && std::isfinite(module.inheritedError.value_or(0)))
            continue;
        for (std::string_view path = module.path; reached.insert(path).second;)
            path = path.substr(0, path.find('.') == std::string_view::npos ? 0 : path.rfind('.'));
    }
    return reached;
}

} // namespace

std::set<std::string> modulesWithHarmlessInfinities(const RunReport& report)
{
    const bool isSound = !report.firstError() && std::ranges::none_of(report.modules, hasOverflowOrNan);
    if (firstWithRole(report.findings, FindingKindInfo::Role::ReferenceFails))
        return {};
    const std::set<std::string_view> reached = modulesReachedByFaults(report);
    std::set<std::string> harmless;
    for (const ModuleReport& module : report.modules) {
        if (module.infinities > 0 && !hasOverflowOrNan(module) && (isSound || module.error) &&
            !reached.contains(module.path))
            harmless.insert(module.path);
    }
    return harmless;
}

} // namespace halfwise
