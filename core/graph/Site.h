#pragma once

#include "core/base/Json.h"

#include <memory>

namespace halfwise {

/// The statement in the model's own code that an operation came from. Every span is a byte range of `text`.
struct Site {
    struct Span {
        std::size_t start;
        std::size_t end;
    };
    struct Operand {
        enum class Form {
            Name,     ///< A Python name, which can be repeated at no cost, as in `x.dtype`.
            Call,     ///< A Python expression to which a call such as `.float()` can be appended.
            Compound, ///< A Python expression that needs parentheses before a call such as `.float()`.
            Several,  ///< A tuple or a list of tensors.
        };

        Span span;
        Form form;
    };
    struct Constant {
        Span span;
        bool isNegative;
    };

    std::string text;
    bool isSimple = true;     ///< True unless the Python statement is the head of a block, such as an `if`.
    bool knowsTorch = true;   ///< True if the name `torch` is defined in the Python statement's file.
    bool givesTensor = false; ///< True if the operation's Python expression gives one floating-point tensor.
    Span expression{};
    std::vector<Operand> operands;   ///< The floating-point operands of the operation's Python expression.
    std::vector<Constant> constants; ///< The numbers beyond fp16's range in the operation's Python expression.
    std::string dtypeVariable;       ///< The name of a Python local that holds a tensor of the module's dtype, if any.

    /// Where the Python statement names the torch.nn module that it calls, if the operation lies inside one.
    std::optional<Span> callee;
    std::vector<Span> arguments; ///< The arguments in the Python call of a torch.nn module. None if any has a keyword.
    std::string weight;          ///< A Python expression for the called torch.nn module's first parameter, or empty.

    std::string at(Span span) const { return text.substr(span.start, span.end - span.start); }
};

/// Reads an operation's parsed Python statement from a capture's JSON. Throws if a span lies outside its text.
std::shared_ptr<const Site> readSite(const Json& json);

} // namespace halfwise
