#include "core/report/Heat.h"

#include "core/numeric/Deviation.h"

namespace halfwise {

std::pair<int, int> shownExponents(std::span<const ModuleReport* const> modules)
{
    const FloatLimits half = limitsOf(DType::Fp16);
    double lowest = half.smallestSubnormal;
    double highest = half.largest;
    for (const ModuleReport* module : modules) {
        for (const double value : {module->absMax.value_or(0), module->referenceAbsMax.value_or(0)}) {
            if (value > 0 && (value < -kMaskedBelow || module->overflow > 0)) {
                lowest = std::min(lowest, std::max(value, limitsOf(DType::Fp32).smallestNormal));
                highest = std::max(highest, std::min(value, limitsOf(DType::Fp32).largest));
            }
        }
    }
    const int margin = (std::ilogb(highest) - std::ilogb(lowest)) / 8 + 1;
    return {std::ilogb(lowest) - margin, std::ilogb(highest) + margin + 2};
}

std::vector<double> heatOf(std::span<const ModuleReport* const> modules, std::pair<int, int> exponents)
{
    const auto [first, end] = exponents;
    std::vector<double> heat(static_cast<std::size_t>(end - first));
    for (const ModuleReport* module : modules) {
        const ExponentHistogram& own = module->exponents;
        const auto values = static_cast<double>(std::max<std::uint64_t>(module->values, 1));
        for (int exponent = own.first; exponent < own.end(); ++exponent) {
            double& share = heat[static_cast<std::size_t>(std::clamp(exponent, first, end - 1) - first)];
            share = std::max(share, static_cast<double>(own.at(exponent)) / values);
        }
    }
    constexpr double kDecades = 6;
    for (double& cell : heat)
        cell = cell > 0 ? std::clamp(1 + std::log10(cell) / kDecades, 0.001, 1.0) : 0;
    return heat;
}

} // namespace halfwise
