#pragma once

#include "core/base/Json.h"

#include <memory>

namespace halfwise {

/// The statement of the model's own code that an operation came from. Places are bytes of `text`.
struct Site {
    struct Span {
        std::size_t start = 0;
        std::size_t end = 0;
    };
    struct Operand {
        enum class Form {
            Name,     ///< it can be repeated at no cost, as in `x.dtype`
            Call,     ///< a method can be appended to it
            Compound, ///< it needs parentheses for that
            Several,  ///< it is a tuple or a list of tensors
        };

        Span span;
        Form form;
    };
    struct Constant {
        Span span;
        bool isNegative;
    };

    std::string text;
    bool isSimple = true;     ///< false if it is the head of a block
    bool knowsTorch = true;   ///< whether its file has the name `torch`
    bool givesTensor = false; ///< whether the expression's value is one floating tensor
    Span expression;
    std::vector<Operand> operands;   ///< the floating ones
    std::vector<Constant> constants; ///< those beyond fp16
    std::string witness;             ///< a variable that holds a tensor of the module's dtype there, if there is one

    /// For an operation inside a module of torch.nn, the expression calls that module.
    std::optional<Span> callee;
    std::vector<Span> arguments; ///< empty if it has keywords
    std::string weight;          ///< an expression for the callee's first parameter, if it has one

    std::string at(Span span) const { return text.substr(span.start, span.end - span.start); }
    static std::shared_ptr<const Site> fromJson(const Json& json);
};

} // namespace halfwise
