#include "core/numeric/DType.h"

#include "core/base/Error.h"
#include "core/base/Text.h"

namespace halfwise {
namespace {

struct Description {
    std::string_view name;
    int bits;
};

constexpr std::array<Description, kDTypeCount> kDescriptions{{
    {"fp16", 16},        {"bf16", 16},        {"fp32", 32},      {"fp64", 64},        {"bool", 8},     {"int8", 8},
    {"int16", 16},       {"int32", 32},       {"int64", 64},     {"uint8", 8},        {"uint16", 16},  {"uint32", 32},
    {"uint64", 64},      {"complex32", 32},   {"complex64", 64}, {"complex128", 128}, {"fp8_e4m3", 8}, {"fp8_e5m2", 8},
    {"fp8_e4m3fnuz", 8}, {"fp8_e5m2fnuz", 8}, {"fp8_e8m0", 8},   {"fp6_e2m3", 6},     {"fp6_e3m2", 6}, {"fp4", 4},
}};

} // namespace

std::string_view dtypeName(DType dtype)
{
    return kDescriptions.at(static_cast<std::size_t>(dtype)).name;
}

std::optional<DType> dtypeFromName(std::string_view name)
{
    for (std::size_t i = 0; i < kDTypeCount; ++i) {
        if (kDescriptions.at(i).name == name)
            return static_cast<DType>(i);
    }
    return std::nullopt;
}

std::string_view torchName(DType dtype)
{
    constexpr std::array<std::string_view, kPlanDTypes.size()> names{"float16", "bfloat16", "float32", "float64"};
    return names.at(static_cast<std::size_t>(dtype));
}

int bitWidth(DType dtype)
{
    return kDescriptions.at(static_cast<std::size_t>(dtype)).bits;
}

DType parsePlanDType(std::string_view text)
{
    std::string name = lowerCase(trimmed(text));
    if (name.starts_with("torch."))
        name.erase(0, name.find('.') + 1);

    if (name == "fp16" || name == "f16" || name == "float16" || name == "half")
        return DType::Fp16;
    if (name == "bf16" || name == "bfloat16")
        return DType::Bf16;
    if (name == "fp32" || name == "f32" || name == "float32" || name == "float" || name == "single")
        return DType::Fp32;
    if (name == "fp64" || name == "f64" || name == "float64" || name == "double")
        return DType::Fp64;
    throw badInput("'{}' is not a dtype that a plan can assign. Use fp16, bf16, fp32 or fp64.", text);
}

FloatLimits limitsOf(DType dtype)
{
    constexpr std::array<FloatLimits, kPlanDTypes.size()> limits{{
        {65504.0, 0x1p-14, 0x1p-24, 0x1p-10},
        {0x1.FEp127, 0x1p-126, 0x1p-133, 0x1p-7},
        {0x1.FFFFFEp127, 0x1p-126, 0x1p-149, 0x1p-23},
        {0x1.FFFFFFFFFFFFFp1023, 0x1p-1022, 0x1p-1074, 0x1p-52},
    }};
    return limits.at(static_cast<std::size_t>(dtype));
}

} // namespace halfwise
