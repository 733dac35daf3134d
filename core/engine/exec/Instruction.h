#pragma once

#include "core/engine/exec/OperatorTraits.h"
#include "core/engine/exec/SizeArithmetic.h"
#include "core/graph/Program.h"

namespace c10 {
class OperatorHandle;
}

namespace halfwise {

/// A step's operator, resolved once by its schema, with the recipe for its arguments.
class Instruction
{
public:
    /// Throws a bad-input error for an operator that this PyTorch lacks, or that a graph may not call.
    Instruction(const Step& step, at::Device device);

    /// Every argument of the schema, with the step's operands taken from `table`.
    Values arguments(const Values& table) const;
    /// The operator as PyTorch runs it on this device.
    Values call(const Values& arguments) const;
    /// Puts the results into the step's slots.
    void store(const Values& results, Values& table) const;
    /// A copy in which every argument that names one of the `replaced` dtypes names fp32.
    Values withFp32Literals(Values arguments, bool (*replaced)(DType)) const;
    /// The floating dtype that an argument names, if one does.
    std::optional<at::ScalarType> namedDType(const Values& arguments) const;

    const Step& step() const { return m_step; }
    const OperatorTraits& traits() const { return m_traits; }
    std::string_view name() const { return m_name; }
    bool writes() const { return m_destination.has_value(); }
    /// If it writes: to which argument, and to which of the step's operands.
    std::size_t destination() const { return m_destination.value_or(0); }
    std::size_t destinationOperand() const { return m_parameters.at(destination()).firstOperand; }
    /// The schema's name of that argument; empty if it does not write.
    std::string destinationName() const { return writes() ? m_parameters[destination()].name : ""; }
    /// Whether its result may share memory with its first argument.
    bool returnsView() const { return m_returnsView; }
    bool isRandom() const { return m_random; }

private:
    /// One argument of the schema.
    struct Parameter {
        const Argument* given = nullptr; ///< null if `fixed` is the whole story
        std::size_t firstOperand = 0;
        c10::TypePtr type;
        c10::IValue fixed;
        bool namesDType = false;
        bool staysOnCpu = false;
        std::string name;
    };

    void resolve(const std::string& target);
    void bindBySchema();
    c10::IValue box(const Argument& argument, const c10::TypePtr& type, const Values& table,
                    std::size_t& operand) const;

    const Step& m_step;
    at::Device m_device;
    std::string m_name;
    OperatorTraits m_traits;
    std::shared_ptr<const c10::OperatorHandle> m_operator;
    SizeFunction m_arithmetic;
    std::vector<Parameter> m_parameters;
    std::optional<std::size_t> m_destination;
    bool m_returnsView = false;
    bool m_random = false;
};

} // namespace halfwise
