#include "core/numeric/DType.h"

#include "core/base/Error.h"
#include "core/base/Text.h"

#include <algorithm>

namespace halfwise {
namespace {

constexpr PerDType<const DTypeInfo*> kInfo = [] {
    PerDType<const DTypeInfo*> rows{};
    for (const DTypeInfo& row : kDTypes)
        rows[row.dtype] = &row;
    return rows;
}();

struct FloatInfo {
    DType dtype;
    std::string_view torchName;
    std::string_view castMethod;
    std::array<std::string_view, 2> otherNames;
    FloatLimits limits;
};

constexpr PerPlanDType<FloatInfo> kFloats{{{
    {DType::Fp16, "float16", "half", {"f16"}, {65504.0, 0x1p-14, 0x1p-24, 0x1p-10}},
    {DType::Bf16, "bfloat16", "bfloat16", {}, {0x1.FEp127, 0x1p-126, 0x1p-133, 0x1p-7}},
    {DType::Fp32, "float32", "float", {"f32", "single"}, {0x1.FFFFFEp127, 0x1p-126, 0x1p-149, 0x1p-23}},
    {DType::Fp64, "float64", "double", {"f64"}, {0x1.FFFFFFFFFFFFFp1023, 0x1p-1022, 0x1p-1074, 0x1p-52}},
}}};
static_assert(std::ranges::equal(kFloats, kPlanDTypes, {}, &FloatInfo::dtype));

} // namespace

bool operator<(DType left, DType right)
{
    return std::pair(bitWidth(left), kInfo[left]) < std::pair(bitWidth(right), kInfo[right]);
}

std::size_t planDTypeIndex(DType dtype)
{
    return static_cast<std::size_t>(std::ranges::find(kPlanDTypes, dtype) - kPlanDTypes.begin());
}

std::string_view dtypeName(DType dtype)
{
    return kInfo[dtype]->name;
}

std::optional<DType> dtypeFromName(std::string_view name)
{
    const auto* row = std::ranges::find(kDTypes, name, &DTypeInfo::name);
    return row == kDTypes.end() ? std::nullopt : std::optional(row->dtype);
}

DTypeFamily familyOf(DType dtype)
{
    return kInfo[dtype]->family;
}

int bitWidth(DType dtype)
{
    return kInfo[dtype]->bits;
}

DType parsePlanDType(std::string_view text)
{
    std::string name = lowerCase(trimmed(text));
    if (name.starts_with("torch."))
        name.erase(0, name.find('.') + 1);
    for (const FloatInfo& row : kFloats) {
        if (name == dtypeName(row.dtype) || name == row.torchName || name == row.castMethod ||
            (!name.empty() && std::ranges::count(row.otherNames, name) > 0))
            return row.dtype;
    }
    throw badInput("'{}' is not a dtype that a plan can assign. Use fp16, bf16, fp32 or fp64.", text);
}

std::string_view torchName(DType dtype)
{
    return kFloats[dtype].torchName;
}

std::string_view castMethod(DType dtype)
{
    return kFloats[dtype].castMethod;
}

FloatLimits limitsOf(DType dtype)
{
    return kFloats[dtype].limits;
}

} // namespace halfwise
