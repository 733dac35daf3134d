#include "core/checkpoint/torch/SavedObject.h"

#include "core/base/Error.h"
#include "core/base/Text.h"

#include <algorithm>

namespace halfwise {

SavedObject::SavedObject(std::shared_ptr<const TorchPickle> pickle, const std::string& prefix,
                         const ScriptSources& sources, Checkpoint& checkpoint)
    : m_pickle(std::move(pickle)), m_firstTensor(checkpoint.tensors.size())
{
    const std::size_t modules = checkpoint.modules.size();
    m_calls = nameTensors(*m_pickle, prefix, sources, checkpoint);

    std::vector<bool> isListed(m_pickle->calls().size());
    for (const std::optional<std::size_t> call : m_calls) {
        if (call)
            isListed[*call] = true;
    }
    std::vector<std::string> others;
    if (checkpoint.modules.size() > modules)
        others.emplace_back(sources ? "the modules' code" : "the modules' classes and attributes");
    if (const auto count = static_cast<std::uint64_t>(std::count(isListed.begin(), isListed.end(), false)); count > 0)
        others.push_back(formatCount(count, "tensor that is", "tensors that are") + " no parameter or buffer");
    checkpoint.otherContent.insert(checkpoint.otherContent.begin(), others.begin(), others.end());
    for (const std::string& dtype : m_pickle->unknownDTypes())
        checkpoint.notes.push_back(fmt::format("Tensors of {} are not listed, since Halfwise does not know that dtype. "
                                               "Only a torch.save export keeps them.",
                                               validUtf8(dtype)));
}

std::string SavedObject::retyped(const Conversion& conversion, std::vector<OutputStorage>& storages) const
{
    std::vector<DType> dtypes;
    for (const TensorCall& call : m_pickle->calls())
        dtypes.push_back(call.data.dtype);
    for (std::size_t index = 0; index < m_calls.size(); ++index) {
        if (m_calls[index])
            dtypes[*m_calls[index]] = conversion.tensors().at(m_firstTensor + index).dtype;
    }
    return m_pickle->retyped(dtypes, storages);
}

void refuseBigEndian(const std::string& subject)
{
    throw badInput("{} was saved on a big-endian machine. Load it with torch.load here, and save it again.", subject);
}

} // namespace halfwise
