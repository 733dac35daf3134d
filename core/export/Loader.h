#pragma once

#include "core/export/Export.h"

namespace halfwise {

/// How an export is loaded so that it gives what was shown. It is known before the export is written.
struct Loader {
    enum class Kind {
        Halfwise,     ///< `halfwise.load` into the user's model.
        Transformers, ///< `from_pretrained` of a folder in one dtype.
        PlanCode,     ///< `from_pretrained` of a folder that carries its plan as code.
        Foreign,      ///< The library of a file that holds no state dict, such as Keras.
        Adapter,      ///< PEFT, for an adapter without its base model.
        Snippet,
        Program,
        Onnx,
        Compressed, ///< `from_pretrained` of a compressed-tensors folder.
    };

    Kind kind = Kind::Halfwise;
    /// The Auto class of transformers, or the function of a foreign library. Empty where that is not known.
    std::string name;
    std::string_view need;          ///< Why the weights alone do not give the plan, as in "It needs repairs", or empty.
    bool isChecked = false;         ///< True if a run has found the plan's repairs, or none could.
    std::uint64_t plannedBytes = 0; ///< The size of a folder's weights under the plan.
    std::uint64_t plainBytes = 0;   ///< Their size once `from_pretrained` has given them all `plainDType`.
    DType plainDType = DType::Fp32;

    /// Returns the kind's name in JSON and in requests to Python, such as "plan_code".
    std::string_view key() const;
    /// Returns the Python that loads the export at `path`.
    std::string code(const std::string& path) const;
    /// Returns how to load weights or a folder, in sentences. Empty for the kinds whose writers say so themselves.
    std::string sentences() const;
};

/// Returns how an export to `path` is loaded. A pipeline's component is loaded by its class, and so runs no code.
Loader loaderOf(const ModuleTree& tree, const PlanToWrite& plan, const std::filesystem::path& path, bool isInPipeline);

} // namespace halfwise
