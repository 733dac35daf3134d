#include "core/report/StepDetail.h"

#include "core/base/JsonFields.h"

namespace halfwise {

DType ofLessRange(DType a, DType b)
{
    return limitsOf(a).largest < limitsOf(b).largest ? a : b;
}

std::optional<double> GradientProfile::flushedShare() const
{
    return compared > 0 ? std::optional(static_cast<double>(flushed) / static_cast<double>(compared)) : std::nullopt;
}

void GradientProfile::merge(const GradientProfile& other)
{
    dtype = ofLessRange(dtype, other.dtype);
    for (const auto sum : {&GradientProfile::count, &GradientProfile::zeros, &GradientProfile::infinities,
                           &GradientProfile::nans, &GradientProfile::compared, &GradientProfile::flushed})
        this->*sum += other.*sum;
    absMax = std::max(absMax, other.absMax);
    flushedNorm = std::max(flushedNorm, other.flushedNorm);
    exponents.merge(other.exponents);
    referenceExponents.merge(other.referenceExponents);
}

GradientProfile ModuleTraining::gradients() const
{
    GradientProfile both = parameters;
    both.merge(activations);
    return both;
}

void ModuleTraining::merge(const ModuleTraining& other)
{
    parameters.merge(other.parameters);
    activations.merge(other.activations);
    updates.merge(other.updates);
}

void to_json(OrderedJson& json, const StepDetail& value)
{
    json = OrderedJson::array();
    for (std::size_t module = 0; module < value.forward.size(); ++module) {
        OrderedJson& row = json.emplace_back();
        forEachMeasure(value, module, [&]<class Measure>(const auto& /*name*/, const Measure& measure) {
            if constexpr (std::is_same_v<Measure, ExponentHistogram>)
                row.push_back(OrderedJson::array({measure.first, measure.counts}));
            else
                row.emplace_back(measure);
        });
    }
}

void from_json(const Json& json, StepDetail& value)
{
    value = {std::vector<ModuleReport>(json.size()), std::vector<ModuleTraining>(json.size())};
    for (std::size_t module = 0; module < json.size(); ++module) {
        std::size_t next = 0;
        forEachMeasure(value, module, [&]<class Measure>(const auto& /*name*/, Measure& measure) {
            const Json& cell = json[module].at(next++);
            if constexpr (std::is_same_v<Measure, ExponentHistogram>)
                measure = {cell.at(1), cell.at(0)};
            else
                cell.get_to(measure);
        });
    }
}

} // namespace halfwise
