#pragma once

#include "core/checkpoint/Conversion.h"
#include "core/checkpoint/torch/TensorNames.h"

namespace halfwise {

/// One pickle of a file, and which of the checkpoint's tensors are its own. Both layouts of torch.save are read and
/// written through it.
class SavedObject
{
public:
    /// Adds its tensors, and any notes on them, to the checkpoint.
    SavedObject(std::shared_ptr<const TorchPickle> pickle, const std::string& prefix, const ScriptSources& sources,
                Checkpoint& checkpoint);

    /// The pickle under the conversion's dtypes, and the storages to write with it.
    std::string retyped(const Conversion& conversion, std::vector<OutputStorage>& storages) const;

private:
    std::shared_ptr<const TorchPickle> m_pickle;
    std::size_t m_firstTensor;
    std::vector<std::optional<std::size_t>> m_calls;
};

[[noreturn]] void refuseBigEndian(const std::string& subject);

} // namespace halfwise
