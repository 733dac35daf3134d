#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace halfwise {

/// The element type of a tensor. The enumerators' values mean nothing, and no file stores them.
enum class DType : std::uint8_t {
    Bool,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Fp4,
    Fp6E2M3,
    Fp6E3M2,
    Fp8E4M3,
    Fp8E5M2,
    Fp8E4M3Fnuz,
    Fp8E5M2Fnuz,
    Fp8E8M0,
    Bf16,
    Fp16,
    Fp32,
    Fp64,
    Complex32,
    Complex64,
    Complex128,
};

/// The broad class of a dtype. Modules compute in `Float` dtypes; a `Minifloat` has eight bits or fewer.
enum class DTypeFamily : std::uint8_t { Float, Minifloat, Integer, Bool, Complex };

struct DTypeInfo {
    DType dtype;
    std::string_view name;
    int bits;
    DTypeFamily family;
};

/// Every dtype, in the order in which lists show them to the user.
inline constexpr std::array<DTypeInfo, 24> kDTypes{{
    {DType::Fp16, "fp16", 16, DTypeFamily::Float},
    {DType::Bf16, "bf16", 16, DTypeFamily::Float},
    {DType::Fp32, "fp32", 32, DTypeFamily::Float},
    {DType::Fp64, "fp64", 64, DTypeFamily::Float},
    {DType::Bool, "bool", 8, DTypeFamily::Bool},
    {DType::Int8, "int8", 8, DTypeFamily::Integer},
    {DType::Int16, "int16", 16, DTypeFamily::Integer},
    {DType::Int32, "int32", 32, DTypeFamily::Integer},
    {DType::Int64, "int64", 64, DTypeFamily::Integer},
    {DType::UInt8, "uint8", 8, DTypeFamily::Integer},
    {DType::UInt16, "uint16", 16, DTypeFamily::Integer},
    {DType::UInt32, "uint32", 32, DTypeFamily::Integer},
    {DType::UInt64, "uint64", 64, DTypeFamily::Integer},
    {DType::Complex32, "complex32", 32, DTypeFamily::Complex},
    {DType::Complex64, "complex64", 64, DTypeFamily::Complex},
    {DType::Complex128, "complex128", 128, DTypeFamily::Complex},
    {DType::Fp8E4M3, "fp8_e4m3", 8, DTypeFamily::Minifloat},
    {DType::Fp8E5M2, "fp8_e5m2", 8, DTypeFamily::Minifloat},
    {DType::Fp8E4M3Fnuz, "fp8_e4m3fnuz", 8, DTypeFamily::Minifloat},
    {DType::Fp8E5M2Fnuz, "fp8_e5m2fnuz", 8, DTypeFamily::Minifloat},
    {DType::Fp8E8M0, "fp8_e8m0", 8, DTypeFamily::Minifloat},
    {DType::Fp6E2M3, "fp6_e2m3", 6, DTypeFamily::Minifloat},
    {DType::Fp6E3M2, "fp6_e3m2", 6, DTypeFamily::Minifloat},
    {DType::Fp4, "fp4", 4, DTypeFamily::Minifloat},
}};

/// The dtypes that a plan can make a module compute in, narrowest first.
inline constexpr std::array kPlanDTypes{DType::Fp16, DType::Bf16, DType::Fp32, DType::Fp64};

constexpr bool isHalf(DType dtype)
{
    return dtype == DType::Fp16 || dtype == DType::Bf16;
}

constexpr bool isPlanDType(DType dtype)
{
    return isHalf(dtype) || dtype == DType::Fp32 || dtype == DType::Fp64;
}

/// Sorts dtypes by their bits, and those of equal bits as `kDTypes` lists them: fp16 < bf16 < fp32 < fp64.
bool operator<(DType left, DType right);
// A range of dtypes means nothing: ask for `familyOf`. These deletions also make std::pair and std::tuple sort dtypes
// by the `<` above, and not by their enumerators' values.
bool operator<=(DType, DType) = delete;
bool operator>(DType, DType) = delete;
bool operator>=(DType, DType) = delete;

/// Holds one value for each dtype. Its iterators visit the values in no particular order.
template <class Value>
struct PerDType : std::array<Value, kDTypes.size()> {
    constexpr Value& operator[](DType dtype) { return this->at(static_cast<std::size_t>(dtype)); }
    constexpr const Value& operator[](DType dtype) const { return this->at(static_cast<std::size_t>(dtype)); }
};

/// Returns the position of a dtype in `kPlanDTypes`, or that list's size for any other dtype.
std::size_t planDTypeIndex(DType dtype);

/// Holds one value for each of `kPlanDTypes`, in that order. Any other dtype throws std::out_of_range.
template <class Value>
struct PerPlanDType : std::array<Value, kPlanDTypes.size()> {
    Value& operator[](DType dtype) { return this->at(planDTypeIndex(dtype)); }
    const Value& operator[](DType dtype) const { return this->at(planDTypeIndex(dtype)); }
};

std::string_view dtypeName(DType dtype);
std::optional<DType> dtypeFromName(std::string_view name);
DTypeFamily familyOf(DType dtype);
int bitWidth(DType dtype);

/// Returns the bytes per value of a dtype that has at least eight bits.
inline std::size_t byteWidth(DType dtype)
{
    return static_cast<std::size_t>(bitWidth(dtype)) / 8;
}

inline std::uint64_t byteSize(DType dtype, std::uint64_t count)
{
    return (count * static_cast<std::uint64_t>(bitWidth(dtype)) + 7) / 8;
}

/// Reads one of `kPlanDTypes` as people type it ("half", "torch.BFloat16"), or throws an error that lists the choices.
DType parsePlanDType(std::string_view text);
/// Returns PyTorch's name for one of `kPlanDTypes`, such as "bfloat16".
std::string_view torchName(DType dtype);
/// Returns the method of Tensor and Module that casts to one of `kPlanDTypes`, such as "half".
std::string_view castMethod(DType dtype);

struct FloatLimits {
    double largest;
    double smallestNormal;
    double smallestSubnormal;
    double epsilon;
};

/// Returns the range and the precision of one of `kPlanDTypes`.
FloatLimits limitsOf(DType dtype);

/// Writes a dtype to JSON as its name. Reading an unknown name throws a bad-input error.
template <class AnyJson>
void to_json(AnyJson& json, DType dtype) // NOLINT(readability-identifier-naming): the JSON library's name
{
    json = dtypeName(dtype);
}

template <class AnyJson>
void from_json(const AnyJson& json, DType& dtype) // NOLINT(readability-identifier-naming)
{
    const std::string& name = json.template get_ref<const std::string&>();
    const std::optional<DType> known = dtypeFromName(name);
    dtype = known ? *known : parsePlanDType(name);
}

} // namespace halfwise
