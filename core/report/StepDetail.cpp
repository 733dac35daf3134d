#include "core/report/StepDetail.h"

#include "core/base/JsonFields.h"

namespace halfwise {
namespace {

template <class Value>
void keepLeast(std::optional<Value>& own, const std::optional<Value>& other)
{
    if (other && (!own || *other < *own))
        own = other;
}

void mergeActivations(ModuleReport& own, const ModuleReport& other)
{
    if (other.rms) {
        const auto squares = [](const ModuleReport& module) {
            return std::pow(module.rms.value_or(0), 2) * static_cast<double>(module.values);
        };
        own.rms = std::sqrt((squares(own) + squares(other)) / static_cast<double>(own.values + other.values));
    }
    keepLeast(own.order, other.order);
    keepLeast(own.absMin, other.absMin);
    keepLeast(own.headroom, other.headroom);
    for (const auto largest : {&ModuleReport::absMax, &ModuleReport::referenceAbsMax, &ModuleReport::peak})
        own.*largest = std::max(own.*largest, other.*largest);
    for (const auto sum : {&ModuleReport::values, &ModuleReport::infinities, &ModuleReport::nans,
                           &ModuleReport::overflow, &ModuleReport::underflow})
        own.*sum += other.*sum;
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

void StepDetail::merge(StepDetail other)
{
    if (other.forward.size() > forward.size())
        std::swap(*this, other);
    for (std::size_t index = 0; index < other.forward.size(); ++index) {
        mergeActivations(forward[index], other.forward[index]);
        backward[index].merge(other.backward[index]);
    }
}

StepDetail arrangedFor(const ModuleTree& tree, StepDetail recorded)
{
    StepDetail detail{{}, std::vector<ModuleTraining>(tree.modules().size())};
    for (const Module& module : tree.modules())
        detail.forward.push_back({module.path, module.type});
    for (std::size_t index = 0; index < recorded.forward.size(); ++index) {
        if (const std::optional<std::size_t> module = tree.findModule(recorded.forward[index].path)) {
            detail.forward[*module] = std::move(recorded.forward[index]);
            detail.backward[*module] = std::move(recorded.backward[index]);
        }
    }
    return detail;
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
