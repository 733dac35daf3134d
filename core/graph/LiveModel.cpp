#include "core/graph/LiveModel.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"

namespace halfwise {

HALFWISE_JSON_AS(Plan, value.toJson(), Plan::fromJson(json, "The request"))
HALFWISE_JSON(RecordingRequest, ("plan", plan), ("dtype", dtype), ("device", device), ("exact", exact),
              ("general", isGeneral), ("needs_outputs", needsOutputs), ("threads", threads), ("must_be_new", mustBeNew))
HALFWISE_JSON(Supplement, ("path", path), ("new", isNew))

LiveModel::LiveModel(Graph& graph, Recorder recorder)
    : m_graph(graph), m_recorder(std::move(recorder)), m_recordings(graph.recordings)
{
}

Plan LiveModel::simplest(const Plan& plan) const
{
    for (const DType dtype : kPlanDTypes) {
        const auto isAsStored = [&](const Form& form) { return form.byDType[dtype] == form.stored; };
        if (plan.runsLike(Plan::uniform(dtype)) && std::ranges::all_of(m_graph.forms, isAsStored))
            return {};
    }
    return plan.forwardPart();
}

const Recording* LiveModel::find(const RecordingRequest& request) const
{
    const Plan plan = simplest(request.plan);
    const auto found = std::find_if(m_recordings.rbegin(), m_recordings.rend(), [&](const Recording& known) {
        const bool hasEnough =
            known.hasOutputs || !request.needsOutputs || known.traces.empty() || !known.obstacle.empty();
        return known.plan.runsLike(plan) && known.isGeneral == request.isGeneral && known.device == request.device &&
               known.exact.value_or(request.exact) == request.exact && hasEnough && (known.isNew || !request.mustBeNew);
    });
    return found == m_recordings.rend() ? nullptr : &*found;
}

Recording LiveModel::record(RecordingRequest request)
{
    const Plan asked = request.plan.forwardPart();
    const Recording* known = find(request);
    if (!known) {
        request.plan = simplest(asked);
        const Supplement supplement = m_recorder(request);
        std::optional<Recording> added = m_graph.supplement(supplement.path);
        if (!added)
            throw systemFailure("{} holds no recording. 'halfwise cache --clear' removes it.", supplement.path);
        added->plan = request.plan;
        added->device = request.device;
        added->isGeneral = request.isGeneral;
        added->isNew = supplement.isNew;
        if (added->traces.empty() || !added->obstacle.empty())
            added->exact = request.exact;
        known = &m_recordings.emplace_back(std::move(*added));
    }
    if (!known->isNew && (!known->failure.empty() || !known->obstacle.empty())) { // the cause may have passed
        request.plan = asked;
        request.mustBeNew = true;
        return record(request);
    }
    std::erase_if(m_graph.recordings, [&](const Recording& other) { return other.plan.runsLike(asked); });
    Recording& used = m_graph.recordings.emplace_back(*known);
    used.plan = asked;
    return used;
}

void LiveModel::recordInDType(DType dtype, int threads)
{
    const auto hasTrace = [&](const Form& form) { return form.byDType[dtype].has_value(); };
    if (m_dtypes.contains(dtype) || std::ranges::all_of(m_graph.forms, hasTrace))
        return;
    m_graph.supplement(m_recorder({.plan = Plan::uniform(dtype), .dtype = dtype, .threads = threads}).path);
    m_dtypes.insert(dtype);
}

} // namespace halfwise
