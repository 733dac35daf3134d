#include "core/graph/Graph.h"

#include <algorithm>

namespace halfwise {

void Graph::verify(const Progress& progress) const
{
    for (const StoredTensor& tensor : tree->tensors()) {
        progress.throwIfCancelled();
        tensor.data.verify();
    }
    for (const Trace& trace : traces) {
        std::ranges::for_each(trace.constants, &TensorData::verify);
        for (const Operation& operation : trace.operations) {
            if (operation.recorded)
                std::ranges::for_each(*operation.recorded, &TensorData::verify);
            if (operation.randomState)
                operation.randomState->bytes.verify();
        }
    }
    for (const Batch& batch : batches)
        std::ranges::for_each(batch.inputs, &TensorData::verify, &BatchInput::data);
}

VariantChoice Graph::variantsFor(std::size_t batch, const Plan& plan, bool cudaRules) const
{
    VariantChoice choice;
    for (const Recording& recording : recordings) {
        if (!recording.traces.empty() && recording.plan.runsLike(plan))
            return {recording.traces[batch], !recording.isGeneral};
    }
    for (const Variant& variant : variants) {
        const std::optional<std::size_t> trace = variant.traces[batches[batch].form];
        const bool ownDevice = variant.cudaRules == cudaRules;
        if (trace && variant.autocast == plan.autocast && (ownDevice || !choice.autocast)) {
            choice.autocast = trace;
            choice.autocastIsOtherDevices = !ownDevice;
        }
    }
    return choice;
}

} // namespace halfwise
