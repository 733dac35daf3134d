#pragma once

#include "core/checkpoint/Checkpoint.h"
#include "core/graph/Site.h"

#include <complex>

namespace halfwise {

using ValueId = std::size_t;

/// An argument or a result of an operation.
struct Argument {
    enum class Kind { None, Bool, Integer, Real, Complex, Text, ScalarType, Device, Layout, MemoryFormat, Value, List };

    Kind kind = Kind::None;
    std::int64_t integer = 0; ///< also a Bool, a DType, a ValueId, and torch.export's code of a layout or format
    std::complex<double> number;
    std::string text;
    std::vector<Argument> items;

    /// Appends the values that it refers to, depth first.
    void collectValues(std::vector<ValueId>& values) const
    {
        if (kind == Kind::Value)
            values.push_back(static_cast<ValueId>(integer));
        for (const Argument& item : items)
            item.collectValues(values);
    }
};

/// The innermost autocast blocks of the model's own code around an operation, by the device that they name.
struct AutocastBlocks {
    /// No dtype means that the block turns autocast off.
    using Block = std::optional<std::optional<DType>>;

    Block cpu;
    Block cuda;
};

struct Operation {
    /// Marks a tensor that was true when the model's code branched on it.
    static constexpr std::string_view kGuard = "guard";

    std::string target; ///< "aten.add.Tensor", "python.mul" for arithmetic on sizes, or kGuard
    std::vector<std::pair<std::string, Argument>> inputs;
    std::vector<Argument> outputs;
    std::vector<ValueId> operands; ///< the values among the inputs, in order
    std::vector<ValueId> results;  ///< the values among the outputs, in order
    std::string source;            ///< "file:line"
    AutocastBlocks autocast;
    bool withoutGradient = false;     ///< it lies in a `no_grad` block of the model's own code
    std::optional<DType> tracedDType; ///< of its first result, where the file says
    std::shared_ptr<const Site> site;
    std::vector<int> siteOperands; ///< for each floating tensor that Python passed, the site's operand, or -1
};

/// A value on its way into or out of a module call.
struct Crossing {
    std::vector<int> positions; ///< among the call's tensor arguments or results; the same in every trace
    ValueId from;
    ValueId to;
    std::string source;
};

/// One call of a module.
struct Call {
    struct Item {
        bool isCall;
        std::size_t index; ///< into the trace's calls or operations
    };

    std::size_t module = 0;
    std::size_t parent = 0;
    std::size_t key = 0; ///< the same for this call in every trace of the model
    std::vector<Crossing> arguments;
    std::vector<Item> items;
    std::vector<Crossing> results;
};

struct Value {
    enum class Origin { Weight, Constant, Input, Operation, Argument, Result };

    Origin origin;
    std::size_t index;    ///< of the checkpoint's tensor, the constant, the input, the operation or the crossing
    std::size_t call = 0; ///< the call that holds that operation or crossing
};

/// One recorded forward pass, as a tree of module calls.
struct Trace {
    /// Calls the root module, and holds the operations of a loss function.
    static constexpr std::size_t kOutside = 0;

    std::vector<Value> values;
    std::vector<Operation> operations;
    std::vector<Call> calls{1};
    std::vector<TensorData> constants;
    std::size_t inputCount = 0;
    bool onCuda = false;
    std::vector<ValueId> outputs;         ///< the model's output tensors
    std::vector<std::string> outputNames; ///< one for each: its keys and positions in the result, or "output"
    std::optional<ValueId> loss;

    ValueId addValue(Value value)
    {
        values.push_back(value);
        return values.size() - 1;
    }

    std::size_t addCall(std::size_t module, std::size_t parent)
    {
        calls[parent].items.push_back({true, calls.size()});
        calls.push_back({module, parent, 0, {}, {}, {}});
        return calls.size() - 1;
    }

    /// Returns the value on the far side. `side` is Argument or Result.
    ValueId addCrossing(std::size_t call, Value::Origin side, ValueId from, std::vector<int> positions,
                        std::string source)
    {
        auto& crossings = side == Value::Origin::Argument ? calls[call].arguments : calls[call].results;
        const ValueId to = addValue({side, crossings.size(), call});
        crossings.push_back({std::move(positions), from, to, std::move(source)});
        return to;
    }
};

} // namespace halfwise
