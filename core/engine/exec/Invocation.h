#pragma once

#include "core/analysis/Measurement.h"
#include "core/engine/exec/Instruction.h"

namespace halfwise {

class PlannedWeights;

/// How far a CPU imitates a GPU.
enum class Imitation {
    None,
    Refusals, ///< it refuses what CUDA refuses, and otherwise computes as itself
    Full,     ///< also CUDA's autocast lists, and products that are rounded once
};

/// What was changed so that a call could run, in this order.
struct Remedy {
    std::optional<at::ScalarType> saturate; ///< constants are limited to this dtype's range
    std::optional<at::ScalarType> unify;    ///< the floating operands are cast to it
    bool widen = false;                     ///< it runs in fp32, without autocast
    std::optional<at::ScalarType> result;   ///< the floating results are cast to it
};

/// One call of an operator, with the repairs that it needs and, on a CPU that stands in for a GPU, the GPU's ways.
class Invocation
{
public:
    struct Context {
        at::Device device;
        Imitation imitation;
        at::ScalarType moduleType;
        /// Every attempt starts from it, so that a repair or a replay draws the same random numbers.
        std::uint64_t seed;
        PlannedWeights& weights;
        bool trains = false;
    };

    Invocation(const Instruction& instruction, Context context) : m_instruction(instruction), m_context(context) {}

    /// Throws PyTorch's first refusal if no repair helps.
    Values run(const Values& arguments);
    /// What `run` would have given with every half dtype widened to fp32. It writes to no argument, and is empty if
    /// PyTorch refuses.
    Values inFp32(const Values& arguments) const;

    const std::vector<Repair>& repairs() const { return m_repairs; }
    const Remedy& remedy() const { return m_remedy; }

private:
    Values attempt(const Values& arguments);
    /// Adds the operands, and the device on which the refusal holds.
    void describeRefusal(Repair& repair, const Values& arguments) const;
    /// Takes the smallest that has not been tried. False if none is left.
    bool applyRemedy(Repair& repair, Values& arguments);
    Values plainCall(const Values& arguments) const;
    Values underAutocast(const Values& arguments, at::ScalarType type) const;
    /// What CUDA would refuse although the CPU accepts it.
    std::optional<Repair> cudaRefusal(const Values& arguments) const;
    bool cudaAccepts(const Values& arguments) const;
    Values wideCall(const Values& arguments) const;
    /// Rounds the results of `wideCall`.
    Values narrowed(const Values& results, const Values& arguments, at::ScalarType narrow) const;
    std::optional<at::ScalarType> resultType(const Values& arguments) const;

    std::string saturateConstants(Values& arguments, at::ScalarType type);
    std::string unifyDTypes(Values& arguments);

    const Instruction& m_instruction;
    Context m_context;
    std::vector<Repair> m_repairs;
    Remedy m_remedy;
    Values m_wide; ///< the results before their rounding, where `run` has had them
};

} // namespace halfwise
