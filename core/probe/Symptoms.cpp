#include "core/probe/Symptoms.h"

namespace halfwise::probe {
namespace {

/// Ranks the causes of one backward pass's gradients, the best highest. Of those that an operator made it is the first.
/// Of the others it is the last, whose parameter is the nearest to the loss.
std::pair<bool, std::int64_t> rankOf(const Cause& cause)
{
    const bool isTraced =
        cause.beginning != Beginning::OtherRank && (cause.site.place.op || cause.beginning == Beginning::Input);
    const auto serial = static_cast<std::int64_t>(cause.serial);
    return {isTraced, isTraced ? -serial : serial};
}

} // namespace

void Symptoms::report(Symptom symptom, const CausePointer& cause, std::size_t step, int owner)
{
    // A penalty on scaled gradients overflows with them, which is the loss scaler's business.
    if (cause && !(symptom == Symptom::Loss && cause->site.moment.phase == Phase::Backward && m_scale > 1))
        add(symptom, *cause, step, owner, true);
}

void Symptoms::add(Symptom symptom, const Cause& found, std::size_t step, int owner, bool isGrave)
{
    const bool isUntraced = found.beginning == Beginning::Unwatched || found.beginning == Beginning::Unseen;
    const Cause& cause = isUntraced && m_input ? *m_input : found;
    m_isHealthy = m_isHealthy && !spreads(symptom);
    if (m_hasBrokenDown || std::ranges::count(m_reported, symptom) > 0)
        return;
    m_reported.push_back(symptom);
    Fault& fault = m_faults.emplace_back(cause.faultFor(symptom, step));
    fault.isGrave = isGrave;
    fault.scale = m_scale;
    if (fault.module == Place::kOutside && fault.moment.phase == Phase::Optimizer)
        fault.module = owner;
    m_hasBrokenDown = isGrave && spreads(symptom);
    if (isGrave && symptom != Symptom::Clamped && (!m_alarm || spreads(symptom)))
        m_alarm = {fault, cause.site.place.call};
}

void Symptoms::noteInput(const CausePointer& cause)
{
    if (cause && !cause->mayBeMeant && !m_input)
        m_input = cause;
}

void Symptoms::noteOutput(const CausePointer& cause)
{
    m_output = m_output ? m_output : cause;
}

void Symptoms::noteLossTerm(const CausePointer& cause)
{
    m_lossTerm = m_lossTerm ? m_lossTerm : cause;
}

void Symptoms::noteAbsorbed(const CausePointer& cause)
{
    if (m_lossTerm == cause)
        m_lossTerm.reset();
}

void Symptoms::noteBackward(std::size_t step)
{
    report(Symptom::Loss, std::exchange(m_lossTerm, {}), step);
    m_output.reset();
}

void Symptoms::beginGradients()
{
    m_gradients.reset();
    m_gradientStorages.clear();
}

void Symptoms::noteGradient(const CausePointer& cause, const void* storage)
{
    if (!cause)
        return;
    m_gradientStorages.push_back(storage);
    if (!m_gradients || rankOf(*cause) > rankOf(*m_gradients))
        m_gradients = cause;
}

void Symptoms::beforeUpdate(std::size_t step, bool isProtected, bool hasScaler)
{
    if (!m_gradients)
        return;
    const auto isBad = [&](const void* storage) { return m_provenance.holdsNonFinite(storage); };
    // A scale of 1 or less that still fails is not what makes the gradients overflow.
    const bool isGrave = isProtected ? hasScaler && m_scale <= 1 : std::ranges::any_of(m_gradientStorages, isBad);
    add(Symptom::Gradients, *m_gradients, step, Place::kOutside, isGrave);
}

void Symptoms::endStep(std::size_t step)
{
    report(Symptom::Loss, std::exchange(m_lossTerm, {}), step);
    report(Symptom::Output, std::exchange(m_output, {}), step);
    m_hasBrokenDown = m_hasBrokenDown && !m_isHealthy;
    m_isHealthy = true;
    m_input.reset();
    m_reported.clear();
    beginGradients();
}

} // namespace halfwise::probe
