#pragma once

#include "core/base/Json.h"
#include "core/base/Moment.h"
#include "core/numeric/DType.h"

namespace halfwise::probe {

/// The way in which an inf or NaN does harm. One that has no symptom is never reported.
enum class Symptom {
    Loss,
    Output, ///< A model returns it, and no backward pass follows.
    Gradients,
    Weights,
    Buffer,
    Stall,   ///< The optimiser's divisor is infinite, so some weights never move again.
    Zeros,   ///< An infinite sum divides other values, which become zero.
    Clamped, ///< The program replaces it with the dtype's limit. That is only a warning.
};

/// Returns true if the inf or NaN goes on to spoil further values.
constexpr bool spreads(Symptom symptom)
{
    return symptom != Symptom::Stall && symptom != Symptom::Zeros && symptom != Symptom::Clamped;
}

/// Where an inf or NaN came from.
enum class Beginning {
    Computed,
    Mask, ///< The program wrote the infinity on purpose.
    Input,
    Weight, ///< The weight held it when the probe first saw the model.
    OtherRank,
    Unseen,    ///< Code that calls no operator made it, such as a compiled kernel.
    Unwatched, ///< It arose in a step whose operators were not watched.
};

/// A symptom in one rank, with the place where its inf or NaN began.
struct Fault {
    Symptom symptom = Symptom::Loss;
    std::size_t symptomStep = 0;
    /// False for gradients that do not reach the weights, as in a step that a loss scaler skips.
    bool isGrave = true;
    Beginning beginning = Beginning::Computed;
    Moment moment;
    int module = -1; ///< The module's index in the program's outline, or -1 outside any model.
    std::string op;  ///< In the backward pass, the forward operator whose derivative it is.
    std::string source;
    std::string innerOp;     ///< In the backward pass, the operator within the derivative.
    std::string innerSource; ///< The line of `innerOp`, if that is in the program's own code.
    std::string code;        ///< The text of `innerSource`, or else of `source`. Halfwise's Python adds it.
    DType dtype = DType::Fp32;
    std::uint64_t count = 0;
    bool isNan = false;
    bool followsMask = false; ///< True if the operator made NaN from a mask's infinity.
    bool isCompiled = false;  ///< True in compiled code, which hides the modules and the lines within it.
    double scale = 1;         ///< The loss scale of the symptom's step.
};
HALFWISE_DECLARE_JSON(Fault);

} // namespace halfwise::probe
