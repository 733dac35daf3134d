#include "core/engine/exec/SizeArithmetic.h"

#include <cmath>
#include <map>

namespace halfwise {
namespace {

/// A long double holds every int64 exactly, so one formula serves integers and floats.
using Number = long double;

enum class Result { LikeOperands, Integer, Real, Truth };

struct Formula {
    Result result;
    Number (*compute)(Number, Number);
};

template <class Function>
Number apply(Number a, Number b)
{
    return static_cast<Number>(Function()(a, b));
}

const std::map<std::string_view, Formula> kFormulas{
    {"add", {Result::LikeOperands, apply<std::plus<>>}},
    {"sub", {Result::LikeOperands, apply<std::minus<>>}},
    {"mul", {Result::LikeOperands, apply<std::multiplies<>>}},
    {"truediv", {Result::Real, apply<std::divides<>>}},
    {"floordiv", {Result::LikeOperands, [](Number a, Number b) { return std::floor(a / b); }}},
    {"mod", {Result::LikeOperands, [](Number a, Number b) { return a - b * std::floor(a / b); }}},
    {"pow", {Result::LikeOperands, [](Number a, Number b) { return std::pow(a, b); }}},
    {"neg", {Result::LikeOperands, [](Number a, Number) { return -a; }}},
    {"pos", {Result::LikeOperands, [](Number a, Number) { return a; }}},
    {"sym_max", {Result::LikeOperands, [](Number a, Number b) { return std::max(a, b); }}},
    {"sym_min", {Result::LikeOperands, [](Number a, Number b) { return std::min(a, b); }}},
    {"sym_float", {Result::Real, [](Number a, Number) { return a; }}},
    {"_sym_sqrt", {Result::Real, [](Number a, Number) { return std::sqrt(a); }}},
    {"sym_int", {Result::Integer, [](Number a, Number) { return std::trunc(a); }}},
    {"trunc", {Result::Integer, [](Number a, Number) { return std::trunc(a); }}},
    {"floor", {Result::Integer, [](Number a, Number) { return std::floor(a); }}},
    {"ceil", {Result::Integer, [](Number a, Number) { return std::ceil(a); }}},
    {"eq", {Result::Truth, apply<std::equal_to<>>}},
    {"ne", {Result::Truth, apply<std::not_equal_to<>>}},
    {"lt", {Result::Truth, apply<std::less<>>}},
    {"le", {Result::Truth, apply<std::less_equal<>>}},
    {"gt", {Result::Truth, apply<std::greater<>>}},
    {"ge", {Result::Truth, apply<std::greater_equal<>>}},
    {"and_", {Result::Truth, apply<std::logical_and<>>}},
    {"or_", {Result::Truth, apply<std::logical_or<>>}},
    {"sym_not", {Result::Truth, [](Number a, Number) { return a == 0 ? Number{1} : Number{0}; }}},
};

Number numberOf(const c10::IValue& value)
{
    return value.isDouble() ? value.toDouble() : static_cast<Number>(value.toScalar().toLong());
}

} // namespace

SizeFunction sizeFunction(std::string_view name)
{
    const auto found = kFormulas.find(name);
    if (found == kFormulas.end())
        return {};
    return [formula = found->second](const Values& operands) -> c10::IValue {
        const Number value = formula.compute(numberOf(operands.at(0)), numberOf(operands.back()));
        const bool anyReal = operands[0].isDouble() || operands.back().isDouble();
        if (formula.result == Result::Truth)
            return value != 0;
        if (formula.result == Result::Real || (formula.result == Result::LikeOperands && anyReal))
            return static_cast<double>(value);
        TORCH_CHECK(std::abs(value) < 0x1p63L, "the result is no integer");
        return static_cast<std::int64_t>(value);
    };
}

} // namespace halfwise
