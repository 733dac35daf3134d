#pragma once

#include "core/numeric/DType.h"
#include "core/numeric/ExponentHistogram.h"
#include "core/numeric/Updates.h"

namespace halfwise::probe {

/// What one rank measured in one step. A further optimiser's step adds a part that has only updates.
struct StepPart {
    enum class Role : std::uint8_t { Activations, ActivationGradients, ParameterGradients, Count };

    struct Summary {
        std::uint64_t step = 0;
        double loss = 0;
        double scale = 1;
        double gradientSquares = 0; ///< The sum of the squared gradients that every rank holds, with the loss scale.
        double shardSquares = 0;    ///< The same for the gradients of which this rank holds a shard.
        double seconds = 0;
        bool hasPasses = false;
        bool hasLoss = false;
        bool hasScaler = false;
        bool hasFiniteGradients = true;
        bool skipped = false;
    };

    /// The totals of one module's tensors in one role.
    struct Totals {
        std::uint32_t module = 0;
        Role role = Role::Activations;
        DType dtype = DType::Fp64;        ///< The dtype of least range among the tensors.
        DType nearestDType = DType::Fp64; ///< The dtype of the tensor that comes closest to its limit.
        std::uint64_t count = 0;
        std::uint64_t zeros = 0;
        std::uint64_t infinities = 0;
        std::uint64_t nans = 0;
        std::uint64_t overflow = 0; ///< The number of values that the module made infinite.
        std::uint64_t flushed = 0;  ///< The number of fp16 gradients that are zero, and would not be in fp32.
        double flushedSquares = 0;  ///< The flushed share of each tensor's squares, times its nonzero values.
        double absMax = 0;
        double smallest = Statistics::kInfinity;
        double squares = 0;
        double peak = 0; ///< The largest magnitude, apart from masks, in the tensor that comes closest to its limit.
        double headroom = Statistics::kInfinity;
    };

    struct Measure {
        Totals totals;
        ExponentHistogram exponents;
    };

    /// The lost updates among a sample of one parameter's values.
    struct Update {
        std::uint32_t module = 0;
        DType dtype = DType::Fp32;
        UpdateCounts counts;
    };

    Summary summary;
    std::vector<Measure> measures; ///< Activations come in the order of execution.
    std::vector<Update> updates;

    /// Returns the part as bytes that only the same build of Halfwise reads, the first of which is zero. JSON would
    /// take longer than the step of a small model.
    std::string bytes() const;
    /// Reads the result of `bytes`. Throws if it is cut short.
    static StepPart fromBytes(std::string_view bytes);
};

} // namespace halfwise::probe
