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
            Name,     ///< A name, which can be repeated at no cost, as in `x.dtype`.
            Call,     ///< An expression to which a method call can be appended.
            Compound, ///< An expression that needs parentheses before a method call.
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
    bool isSimple = true;     ///< False if the statement is the head of a block, such as an `if`.
    bool knowsTorch = true;   ///< True if the name `torch` is defined in the statement's file.
    bool givesTensor = false; ///< True if the expression's value is one floating-point tensor.
    Span expression{};
    std::vector<Operand> operands;   ///< The expression's floating-point operands.
    std::vector<Constant> constants; ///< The expression's numeric constants that exceed fp16's range.
    std::string dtypeVariable;       ///< A local variable that holds a tensor of the module's dtype, or empty.

    /// The module that the expression calls, if the operation lies inside a module of torch.nn.
    std::optional<Span> callee;
    std::vector<Span> arguments; ///< The arguments of the call to `callee`, or none if it has keyword arguments.
    std::string weight;          ///< A Python expression for the first parameter of `callee`, or empty.

    std::string at(Span span) const { return text.substr(span.start, span.end - span.start); }
};

/// Reads a site from a captured trace. Throws if one of its spans lies outside its text.
std::shared_ptr<const Site> readSite(const Json& json);

} // namespace halfwise
