#include "app/gui/controllers/scanning/FormatScan.h"

#include "core/checkpoint/lowbit/PackedLayout.h"
#include "core/search/FormatChoice.h"

namespace halfwise {

FormatScan::FormatScan(const ModelState& modelState, const PlanState& plan) : m_modelState(modelState), m_plan(plan)
{
    connect(&modelState, &ModelState::aboutToOpen, this, [this] {
        m_jobs.cancel();
        m_subject.reset();
        m_effects.clear();
    });
    connect(&m_jobs, &JobQueue::failed, this, [this](const QString& message) {
        m_failure = message;
        emit changed();
    });
}

std::optional<std::size_t> FormatScan::matrixOf(Item item) const
{
    const ModuleTree& tree = *m_modelState.tree();
    const bool isTensor = item.kind == Item::Kind::Tensor;
    if (!m_modelState.model().hasWeightsHere() || (!isTensor && !tree.modules()[item.index].children.empty()))
        return std::nullopt;
    for (const std::size_t tensor : isTensor ? std::vector{item.index} : tree.modules()[item.index].tensors) {
        const TensorData& data = tree.tensors()[tensor].data;
        if (isPlanDType(data.dtype) && data.shape.size() == 2 && data.count() > 0)
            return tensor;
    }
    return std::nullopt;
}

bool FormatScan::measure(Item item)
{
    const std::optional<std::size_t> tensor = matrixOf(item);
    if (!tensor)
        return false;
    const StoredTensor& matrix = m_modelState.tree()->tensors()[*tensor];
    Subject subject{*tensor, m_plan.resolution().tensors[*tensor]};
    for (const LowBitFormat& offered : m_plan.formatsToOffer()) {
        const LowBitFormat format = narrowedToFit(offered.weightsOnly(), matrix);
        if (format.fits(static_cast<std::uint64_t>(matrix.data.shape[1])) &&
            std::ranges::count(subject.formats, format) == 0)
            subject.formats.push_back(format);
    }
    if (std::exchange(m_subject, subject) == subject)
        return true;
    m_effects.clear();
    m_failure.clear();
    m_jobs.start({}, [this, subject, tree = m_modelState.tree()](const Progress& progress) {
        const StoredTensor& weight = tree->tensors()[subject.tensor];
        Effects effects;
        for (const LowBitFormat& format : subject.formats) {
            progress.throwIfCancelled();
            const RoundingEffect effect = Quantisation{format, subject.dtype}.measure(weight);
            effects.emplace_back(
                format, FormatEffect{packedByteCount(format, subject.dtype, weight.data.shape),
                                     0,
                                     {effect.error(), effect.shareOf(effect.clipped), effect.shareOf(effect.flushed)}});
        }
        return [this, subject, tree, effects] {
            if (tree != m_modelState.tree() || subject != m_subject)
                return;
            m_effects = effects;
            emit changed();
        };
    });
    return true;
}

} // namespace halfwise
