#include "core/export/PackingLimits.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/checkpoint/lowbit/PackedLayout.h"
#include "core/checkpoint/pt2/Pt2Archive.h"

namespace halfwise {

PackingLimits::PackingLimits(const Checkpoint& checkpoint)
{
    if (!checkpoint.hasGraph || checkpoint.origin.files.empty()) // the outline of a server's model has no files
        return;
    const Pt2Archive archive(checkpoint.file);
    const Json& origin = archive.manifest()->at("origin");
    for (std::string& layer : textsIn(origin.value("plain_weights", Json())))
        m_plainWeights.insert(std::move(layer));
    m_joined = textsIn(origin.value("joined", Json()));
}

bool PackingLimits::allows(const std::string& layer, const LowBitFormat& format) const
{
    constexpr std::array<std::int64_t, 2> kAnyShape{1, 1};
    return !m_plainWeights.contains(layer) || packedPartsOf(format, DType::Bf16, kAnyShape)[0].name == "weight";
}

void PackingLimits::check(const std::string& layer, const LowBitFormat& format) const
{
    if (!allows(layer, format))
        throw badInput("transformers reads the weight of {} while it loads this model, and fails if that is packed, as "
                       "in {}. Give such layers fp8_channel, fp8, mxfp8 or int8+a, which are not packed.",
                       moduleLabel(layer), format.name());
}

void PackingLimits::checkModel() const
{
    if (!m_joined.empty())
        throw badInput("transformers joins several of the checkpoint's tensors into {}, and fails at that in a "
                       "compressed-tensors folder unless they are quantised too. They are no linear layers, so this "
                       "model can run with formats, and cannot be exported with them.",
                       listing(m_joined, 1));
}

} // namespace halfwise
