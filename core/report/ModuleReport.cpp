#include "core/report/ModuleReport.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"

#include <algorithm>

namespace halfwise {

HALFWISE_JSON(DTypeRange, ("dtype", dtype), ("abs_min", absMin), ("abs_max", absMax), ("rms", rms))
HALFWISE_JSON(ExponentHistogram, ("first", first), ("counts", counts))
HALFWISE_JSON(OperationReport, ("module", module), ("op", op), ("source", source), ("code", code), ("dtype", dtype),
              ("values", values), ("abs_max", absMax), ("reference_abs_max", referenceAbsMax), ("inf", infinities),
              ("nan", nans), ("overflow", overflow), ("underflow", underflow))

namespace fields {
HALFWISE_JSON(ModuleReport, ("path", path), ("type", type), ("dtype", dtype), ("order", order), ("abs_max", absMax),
              ("abs_min", absMin), ("rms", rms), ("reference_abs_max", referenceAbsMax), ("inf", infinities),
              ("nan", nans), ("overflow", overflow), ("underflow", underflow), ("error", error),
              ("own_error", ownError), ("inherited_error", inheritedError), ("peak", peak), ("headroom", headroom),
              ("values", values), ("ranges", ranges, OmittedIfEmpty), ("format", format, OmittedIfEmpty))
} // namespace fields

void to_json(OrderedJson& json, const ModuleReport& value)
{
    fields::to_json(json, value);
    if (value.ranges.size() == 1 && value.ranges[0].dtype == value.dtype) // it repeats the module's own figures
        json.erase("ranges");
    if (!value.exponents.counts.empty())
        json["exponents"] = value.exponents;
}

void from_json(const Json& json, ModuleReport& value)
{
    fields::from_json(json, value);
    value.exponents = json.value("exponents", ExponentHistogram());
    if (!isPlanDType(value.dtype) || !std::ranges::all_of(value.ranges, isPlanDType, &DTypeRange::dtype))
        throw badInput("The module '{}' has a dtype that no plan can give it.", value.path);
    if (std::abs(static_cast<double>(value.exponents.first)) > kExponentBins ||
        value.exponents.counts.size() > kExponentBins)
        throw badInput("A histogram of exponents lies beyond the range of fp32.");
    if (value.ranges.empty() && value.absMin && value.absMax) {
        // Older records list no ranges even if the module has results that its own dtype cannot hold.
        const DType dtype = *value.absMax > limitsOf(value.dtype).largest ? DType::Fp32 : value.dtype;
        value.ranges = {{dtype, *value.absMin, *value.absMax, value.rms.value_or(0)}};
    }
}

DType ModuleReport::dtypeOfLargest() const
{
    // If several dtypes hold the largest value, the first and narrowest counts.
    const auto largest = std::ranges::max_element(ranges, {}, &DTypeRange::absMax);
    const bool hasOwn = std::ranges::count(ranges, dtype, &DTypeRange::dtype) > 0;
    return largest == ranges.end() || (hasOwn && largest->absMax <= limitsOf(dtype).largest) ? dtype : largest->dtype;
}

std::string OperationReport::line() const
{
    std::string text = source.substr(source.rfind('/') + 1) + (code.empty() ? "" : "  ");
    for (const char c : code) {
        if ((c != ' ' && c != '\n') || !text.ends_with(' '))
            text += c == '\n' ? ' ' : c;
    }
    return text;
}

} // namespace halfwise
