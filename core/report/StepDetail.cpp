#include "core/report/StepDetail.h"
#include "core/base/JsonFields.h"

namespace halfwise {
namespace {

template <class T>
OrderedJson packed(const T& value)
{
    if constexpr (std::is_same_v<T, ExponentHistogram>)
        return OrderedJson::array({value.first, value.counts});
    else if constexpr (std::is_same_v<T, std::optional<std::size_t>>)
        return value ? OrderedJson(*value) : OrderedJson();
    else if constexpr (std::is_same_v<T, std::optional<double>> || std::is_same_v<T, double>)
        return value;
    else
        return value;
}

template <class T>
void unpack(const Json& json, T& value)
{
    if constexpr (std::is_same_v<T, ExponentHistogram>)
        value = {json.at(1), json.at(0)};
    else if constexpr (std::is_same_v<T, std::optional<std::size_t>>)
        value = json.is_null() ? std::nullopt : T(json.get<std::size_t>());
    else if constexpr (std::is_same_v<T, std::optional<double>>)
        value = json.get<std::optional<double>>();
    else if constexpr (std::is_same_v<T, double>)
        value = json.get<std::optional<double>>().value_or(0);
    else
        json.get_to(value);
}

} // namespace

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

OrderedJson StepDetail::toJson() const
{
    OrderedJson json = OrderedJson::array();
    for (std::size_t module = 0; module < forward.size(); ++module) {
        OrderedJson& row = json.emplace_back();
        forEachMeasure(*this, module, [&](const auto& /*name*/, const auto& value) { row.push_back(packed(value)); });
    }
    return json;
}

StepDetail StepDetail::fromJson(const Json& json)
{
    StepDetail detail{std::vector<ModuleReport>(json.size()), std::vector<ModuleTraining>(json.size())};
    for (std::size_t module = 0; module < json.size(); ++module) {
        std::size_t next = 0;
        forEachMeasure(detail, module,
                       [&](const auto& /*name*/, auto& value) { unpack(json[module].at(next++), value); });
    }
    return detail;
}

} // namespace halfwise
