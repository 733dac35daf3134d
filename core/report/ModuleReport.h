#pragma once

#include "core/base/Json.h"
#include "core/numeric/DType.h"
#include "core/numeric/ExponentHistogram.h"
#include "core/plan/Precision.h"

namespace halfwise {

/// The magnitudes of the finite, non-zero results that a module has in one dtype.
struct DTypeRange {
    DType dtype = DType::Fp32;
    double absMin = 0;
    double absMax = 0;
    double rms = 0;
};

/// What a run measured in one module. Ranges and counts cover its own operations and boundary casts, not its children.
struct ModuleReport {
    std::string path;
    std::string type;
    DType dtype = DType::Fp32;
    std::optional<std::size_t> order; ///< The module's rank in the order of execution, if it made any result.
    std::optional<double> absMax;
    std::optional<double> absMin; ///< The least non-zero magnitude among the module's results.
    std::optional<double> rms;
    std::optional<double> referenceAbsMax;
    std::uint64_t infinities = 0; ///< The number of infinite values in the module's results, new or inherited.
    std::uint64_t nans = 0;
    std::uint64_t overflow = 0;           ///< The number of values that this module made infinite.
    std::uint64_t underflow = 0;          ///< The number of values that this module flushed to zero.
    std::optional<double> error;          ///< The results' relative L2 distance from the reference's.
    std::optional<double> ownError;       ///< The error that the module alone adds, from the reference's inputs.
    std::optional<double> inheritedError; ///< The relative distance of the module's arguments from the reference's.
    std::optional<double> peak;           ///< `absMax`, ignoring attention masks and results in a wider dtype.
    /// The factor by which the module's results could grow before they overflow their dtypes, ignoring attention masks.
    /// It is 0 after an overflow.
    std::optional<double> headroom;
    std::uint64_t values = 0;
    ExponentHistogram exponents; ///< The results' binary exponents, counted if `RunOptions::details` is set.
    /// The range of the module's results in each dtype. Autocast or the module's own casts may give it several dtypes.
    std::vector<DTypeRange> ranges;
    std::optional<Precision> format; ///< The low-bit format of a linear layer that has one.

    /// Returns the name of the module's format if it has one, and otherwise of its dtype.
    std::string precisionName() const { return format.value_or(dtype).name(); }
    /// Returns the dtype of the module's largest result, whose limits are the ones to compare `absMax` with.
    DType dtypeOfLargest() const;
};
HALFWISE_DECLARE_JSON(ModuleReport);

/// What a run measured at one call of an operator, or at the casts of one module boundary, over all batches.
struct OperationReport {
    std::string module;
    std::string op;
    std::string source;
    std::string code; ///< The text of the Python statement that calls the operator, if the capture holds it.
    DType dtype = DType::Fp32;
    std::uint64_t values = 0;
    std::optional<double> absMax;
    std::optional<double> referenceAbsMax;
    std::uint64_t infinities = 0;
    std::uint64_t nans = 0;
    std::uint64_t overflow = 0;
    std::uint64_t underflow = 0;

    /// Returns the source location and the statement on one line, such as "model.py:12  x = x + y".
    std::string line() const;
};
HALFWISE_DECLARE_JSON(OperationReport);

} // namespace halfwise
