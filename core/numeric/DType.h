#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace halfwise {

/// The first four are those that a plan can assign, in the order of the window's lanes.
enum class DType : std::uint8_t {
    Fp16,
    Bf16,
    Fp32,
    Fp64,
    Bool,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Complex32,
    Complex64,
    Complex128,
    Fp8E4M3,
    Fp8E5M2,
    Fp8E4M3Fnuz,
    Fp8E5M2Fnuz,
    Fp8E8M0,
    Fp6E2M3,
    Fp6E3M2,
    Fp4,
};

constexpr std::size_t kDTypeCount = static_cast<std::size_t>(DType::Fp4) + 1;
inline constexpr std::array kPlanDTypes{DType::Fp16, DType::Bf16, DType::Fp32, DType::Fp64};

constexpr bool isPlanDType(DType dtype)
{
    return dtype <= DType::Fp64;
}

constexpr bool isHalf(DType dtype)
{
    return dtype <= DType::Bf16;
}

std::string_view dtypeName(DType dtype);
std::optional<DType> dtypeFromName(std::string_view name);
/// PyTorch's and NumPy's name for one of a plan's dtypes, such as "bfloat16".
std::string_view torchName(DType dtype);
int bitWidth(DType dtype);

/// Bytes per value, for a dtype of at least eight bits.
inline std::size_t byteWidth(DType dtype)
{
    return static_cast<std::size_t>(bitWidth(dtype)) / 8;
}

inline std::uint64_t byteSize(DType dtype, std::uint64_t count)
{
    return (count * static_cast<std::uint64_t>(bitWidth(dtype)) + 7) / 8;
}

/// Reads a plan's dtype as people type it ("half", "torch.BFloat16"), or throws an error that lists the choices.
DType parsePlanDType(std::string_view text);

struct FloatLimits {
    double largest;
    double smallestNormal;
    double smallestSubnormal;
    double epsilon;
};

/// For the four dtypes of a plan.
FloatLimits limitsOf(DType dtype);

} // namespace halfwise
