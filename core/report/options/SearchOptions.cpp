#include "core/report/options/SearchOptions.h"

#include "core/base/ByteSize.h"
#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"

namespace halfwise {

HALFWISE_JSON(LowBitBudget, ("formats", formats), ("dtype", dtype))
HALFWISE_JSON(SearchOptions, (kInline, settings), ("target", goal.target), ("tolerance", goal.tolerance),
              ("max_bytes", goal.maxBytes), ("headroom", goal.headroom), ("ignore_loss", goal.ignoresLoss),
              ("require", goal.measure.requirements, OmittedIfEmpty), ("low_bit", goal.budget, OmittedIfEmpty))

bool SearchGoal::isMetBy(double error, std::uint64_t bytes) const
{
    return std::isfinite(error) && error <= tolerance.value_or(error) && bytes <= maxBytes.value_or(bytes);
}

DType SearchGoal::parseTarget(std::string_view text)
{
    const DType dtype = parsePlanDType(text);
    if (!isHalf(dtype))
        throw badInput("A search aims at fp16 or bf16, and not at {}.", dtypeName(dtype));
    return dtype;
}

double SearchGoal::parseTolerance(std::string_view text)
{
    const std::string_view typed = trimmed(text);
    const bool isPercent = typed.ends_with('%');
    const double value = parseNumber(typed.substr(0, typed.size() - (isPercent ? 1 : 0))).value_or(-1);
    if (!std::isfinite(value) || value < 0)
        throw badInput("'{}' is no tolerance. Give the outputs' relative error, such as 0.01 or 1%.", text);
    return isPercent ? value / 100 : value;
}

std::uint64_t SearchGoal::parseSize(std::string_view text)
{
    const std::uint64_t bytes = parseByteSize(text).value_or(0);
    if (bytes == 0)
        throw badInput("'{}' is no size. Give the most bytes that the weights may take, such as 500MB or 1.5GiB.",
                       text);
    return bytes;
}

double SearchGoal::parseHeadroom(std::string_view text)
{
    const double value = parseNumber(text).value_or(0);
    if (!std::isfinite(value) || value < 1)
        throw badInput("'{}' is no headroom. Give the factor, 1 or more, by which other data may exceed these values.",
                       text);
    return value;
}

SearchOptions SearchOptions::of(const RunSettings& settings, const SearchGoal& goal)
{
    if (goal.budget && !goal.maxBytes)
        throw badInput("A search among low-bit formats needs a size. Give --budget, such as 500MB.");
    if (!goal.tolerance && !goal.maxBytes && goal.measure.requirements.empty())
        throw badInput(
            "A search needs a goal. Give --tolerance, such as 0.01, --max-bytes or --budget, such as 500MB, or "
            "--require, such as 'agreement>=0.99'.");
    goal.measure.check();
    if (!settings.reference)
        throw badInput("A search measures each plan against the reference. Choose the reference fp32 or fp64.");
    return {settings, goal};
}

} // namespace halfwise
