#pragma once

#include "core/checkpoint/Conversion.h"
#include "core/checkpoint/torch/TensorNames.h"

namespace halfwise {

/// One pickled object of a torch.save file, which knows which of the checkpoint's tensors it holds. The zip format and
/// the legacy format are both read and rewritten through this class.
class SavedObject
{
public:
    /// Adds the pickle's tensors, and any notes on them, to the checkpoint.
    SavedObject(std::shared_ptr<const TorchPickle> pickle, const std::string& prefix, const ScriptSources& sources,
                Checkpoint& checkpoint);

    /// Returns the pickle with the conversion's dtypes, and adds the storages that go with it to `storages`.
    std::string retyped(const Conversion& conversion, std::vector<OutputStorage>& storages) const;

private:
    std::shared_ptr<const TorchPickle> m_pickle;
    std::size_t m_firstTensor;
    std::vector<std::optional<std::size_t>> m_calls;
};

[[noreturn]] void refuseBigEndian(const std::string& subject);

} // namespace halfwise
