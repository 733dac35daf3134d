#include "core/probe/Provenance.h"

#include "core/numeric/Masks.h"

namespace halfwise::probe {
namespace {

/// A finite mask has its dtype's lowest value or a huge power of ten, and nothing near that size on the other side.
bool isFiniteMask(const Statistics& values, DType dtype)
{
    if (values.max >= -values.min / 100)
        return false;
    return values.min <= -0.99 * std::min(limitsOf(dtype).largest, limitsOf(DType::Bf16).largest) ||
           (values.min <= kMaskConstant && std::abs(std::remainder(std::log10(-values.min), 1.0)) < 0.002);
}

bool isInfiniteMask(const Statistics& values)
{
    return values.nans == 0 && values.zeros > 0 && values.zeros == values.finite();
}

bool isOutsideModels(const Site& site)
{
    return site.moment.phase == Phase::Forward && site.place.module == Place::kOutside;
}

Cause causeOf(const Site& site, Beginning beginning, DType dtype, const Statistics& values)
{
    return {.site = site,
            .beginning = beginning == Beginning::Unseen && site.followsExchange ? Beginning::OtherRank : beginning,
            .dtype = dtype,
            .count = values.count - values.finite(),
            .isNan = values.nans > 0,
            .mayBeMeant = beginning == Beginning::Mask};
}

} // namespace

Cause Cause::ofUpdate() const
{
    Cause cause = *this;
    cause.beginning = Beginning::Computed;
    cause.site.moment.phase = Phase::Optimizer;
    return cause;
}

Fault Cause::faultFor(Symptom symptom, std::size_t step) const
{
    if (mayBeOfUpdate() && symptom != Symptom::Loss && symptom != Symptom::Output)
        return ofUpdate().faultFor(symptom, step);
    return {.symptom = symptom,
            .symptomStep = step,
            .beginning = beginning,
            .moment = beginning == Beginning::Input ? Moment{step} : site.moment, // a loader may prepare a batch early
            .module = site.place.module,
            .op = site.place.op ? site.place.op->name : "",
            .source = site.place.line.text(),
            .innerOp = site.inner ? site.inner->name : "",
            .innerSource = site.innerLine.text(),
            .dtype = dtype,
            .count = count,
            .isNan = isNan,
            .followsMask = followsMask,
            .isCompiled = site.isCompiled};
}

const Provenance::Taint* Provenance::taintOf(const TensorRef& tensor) const
{
    const auto found = m_taints.find(tensor.storage);
    return found == m_taints.end() ? nullptr : &found->second;
}

const Provenance::Taint* Provenance::strongestAmong(Tensors operands) const
{
    // NaN comes from the earliest NaN. Infinity comes from the latest, since an early one is more often a mask.
    const auto rank = [](const Taint& taint) {
        const auto serial = static_cast<std::int64_t>(taint.cause->serial);
        return std::tuple(taint.hasNan, !taint.cause->mayBeMeant, taint.hasNan ? -serial : serial);
    };
    const Taint* strongest = nullptr;
    for (const TensorRef& operand : m_taints.empty() ? Tensors() : operands) {
        if (const Taint* taint = taintOf(operand);
            taint && taint->cause && (!strongest || rank(*taint) > rank(*strongest)))
            strongest = taint;
    }
    return strongest;
}

Provenance::Flow Provenance::follow(const Site& site, const OperatorCall& call, const Scanned& result)
{
    const Taint* source = strongestAmong(call.operands);
    if (result.values.allFinite()) {
        Flow flow;
        if (source) {
            flow.absorbed = source->cause;
            flow.isZeroed = source->isSum && !source->hasNan && !source->cause->mayBeMeant && call.op.traits.divides &&
                            result.values.zeros > 0;
        }
        markFinite(result);
        return flow;
    }

    const auto isLarger = [&](const TensorRef& operand) { return operand.count > result.tensor.count; };
    const bool reduces = (call.operands.size() == 1 || result.tensor.count == 1) &&
                         std::ranges::any_of(call.operands, isLarger) && !call.op.traits.movesValues;
    const bool isGivenToWeight = site.moment.phase == Phase::Optimizer && site.place.module != Place::kOutside &&
                                 !site.followsBackward &&
                                 (source ? source->cause->beginning == Beginning::Input
                                         : std::ranges::none_of(call.operands, &TensorRef::isWritten));
    if (isGivenToWeight) {
        const Site write{{site.moment.step}, {site.place.module, nullptr, site.place.line, site.place.call + 1}};
        return {begin(causeOf(write, Beginning::Weight, result.tensor.dtype, result.values), result), true};
    }
    if (source && (result.values.nans == 0 || source->hasNan || !source->cause->mayBeMeant)) {
        const bool isOfUpdate = site.moment.phase == Phase::Optimizer && source->cause->mayBeOfUpdate();
        const CausePointer cause =
            isOfUpdate ? std::make_shared<const Cause>(source->cause->ofUpdate()) : source->cause;
        mark(result, cause, reduces || source->isSum, site.moment.phase);
        return {cause};
    }
    Cause cause = newCause(site, call, result);
    // Autocast's own cast lies within the operator, and only its infinity makes a product NaN.
    if (!source && cause.beginning == Beginning::Computed && call.op.traits.accumulatesWide &&
        cause.dtype == DType::Fp16 && std::ranges::count(call.operands, DType::Fp32, &TensorRef::dtype) > 0)
        cause.isNan = false;
    cause.followsMask = source && cause.beginning == Beginning::Computed;
    return {begin(cause, result, reduces), true};
}

Cause Provenance::newCause(const Site& site, const OperatorCall& call, const Scanned& result) const
{
    if (const std::optional<Cause> held = result.pin ? std::nullopt : unseenOperand(site, call.operands, result.values))
        return *held;
    const auto isMask = [&](const TensorRef& operand) { return taintOf(operand) != nullptr; };
    const auto hasSameDType = [&](const TensorRef& operand) { return operand.dtype == result.tensor.dtype; };
    const OperatorTraits& traits = call.op.traits;
    const bool onlyMoves = (traits.movesValues || traits.casts) && std::ranges::all_of(call.operands, hasSameDType);
    const bool isOfData = isOutsideModels(site) && std::ranges::none_of(call.operands, &TensorRef::requiresGrad);

    Beginning beginning = Beginning::Computed;
    if (result.values.nans == 0 &&
        (call.takesMask || std::ranges::any_of(call.operands, isMask) || (onlyMoves && isInfiniteMask(result.values))))
        beginning = Beginning::Mask;
    else if (isOfData)
        beginning = Beginning::Input;
    else if (onlyMoves)
        beginning = Beginning::Unseen;
    Cause cause = causeOf(site, beginning, result.tensor.dtype, result.values);
    cause.mayBeMeant = cause.mayBeMeant || (traits.takesLogarithm && !cause.isNan);
    return cause;
}

std::optional<Cause> Provenance::unseenOperand(const Site& site, Tensors operands, const Statistics& result) const
{
    for (const TensorRef& operand : operands) {
        // An operand that has been written to no longer shows what it held.
        if (taintOf(operand) || operand.isWritten || !m_host.isAtHand(operand))
            continue;
        const Statistics values = m_host.scan(operand).value();
        const bool isConstant = !operand.requiresGrad && site.moment.phase == Phase::Forward;
        const bool isMask =
            isConstant && (values.allFinite() ? isFiniteMask(values, operand.dtype)
                                              : values.nans == 0 && (isInfiniteMask(values) || values.count == 1));
        if (isMask && result.nans == 0)
            return causeOf(site, Beginning::Mask, operand.dtype, result);
        if (!isMask && !values.allFinite())
            return causeOf(site, isConstant && isOutsideModels(site) ? Beginning::Input : Beginning::Unseen,
                           operand.dtype, values);
    }
    return std::nullopt;
}

CausePointer Provenance::explain(const Site& site, Beginning otherwise, const Scanned& scanned, Tensors sources)
{
    if (scanned.values.allFinite()) {
        markFinite(scanned);
        return nullptr;
    }
    if (const Taint* taint = taintOf(scanned.tensor);
        taint && taint->cause && (taint->hasNan || scanned.values.nans == 0))
        return taint->cause;
    if (const Taint* source = strongestAmong(sources)) {
        CausePointer cause = source->cause;
        mark(scanned, cause, false, site.moment.phase);
        return cause;
    }
    return begin(causeOf(site, otherwise, scanned.tensor.dtype, scanned.values), scanned);
}

void Provenance::explainCompiled(const Site& site, const Scanned& scanned, const CausePointer& suspect)
{
    if (suspect && !scanned.values.allFinite())
        mark(scanned, suspect, false, Phase::Forward);
    else
        explain(site, Beginning::Unseen, scanned);
}

CausePointer Provenance::explainGiven(const Site& site, Beginning beginning, const Scanned& scanned)
{
    const Taint* taint = taintOf(scanned.tensor);
    const Cause* known = taint ? taint->cause.get() : nullptr;
    if (scanned.values.allFinite() || (known && !isOutsideModels(known->site)))
        return explain(site, beginning, scanned);
    Site place = site;
    if (known && known->site.place.line.file) // the line that made it tells more than the call of the model
        place.place.line = known->site.place.line;
    if (beginning == Beginning::Input && isInfiniteMask(scanned.values))
        beginning = Beginning::Mask;
    return begin(causeOf(place, beginning, scanned.tensor.dtype, scanned.values), scanned);
}

CausePointer Provenance::begin(Cause cause, const Scanned& scanned, bool isSum)
{
    cause.serial = ++m_serial;
    const auto shared = std::make_shared<const Cause>(cause);
    mark(scanned, shared, isSum, cause.site.moment.phase);
    return shared;
}

void Provenance::mark(const Scanned& scanned, CausePointer cause, bool isSum, Phase phase)
{
    // A queued scan may yet need the entry of a storage that has been freed.
    if (!scanned.pin && m_taints.size() > m_sizeToSweep) {
        std::erase_if(m_taints, [](const auto& entry) { return entry.second.pin->isFreed(); });
        m_sizeToSweep = 2 * m_taints.size() + 1024;
    }
    Taint& taint = m_taints[scanned.tensor.storage];
    taint = {std::move(cause), scanned.values.nans > 0, isSum, taint.isGradient || phase == Phase::Backward,
             scanned.pin ? scanned.pin : m_host.pin(scanned.tensor)};
}

void Provenance::markFinite(const Scanned& scanned)
{
    if (!scanned.tensor.coversStorage)
        return;
    if (isFiniteMask(scanned.values, scanned.tensor.dtype))
        mark(scanned, nullptr, false, Phase::Forward);
    else if (!m_taints.empty())
        m_taints.erase(scanned.tensor.storage);
}

bool Provenance::holdsNonFinite(const void* storage) const
{
    const auto found = m_taints.find(storage);
    return found != m_taints.end() && found->second.cause && !found->second.pin->isFreed();
}

void Provenance::endStep()
{
    std::erase_if(m_taints, [](const auto& entry) {
        const Taint& taint = entry.second;
        return taint.pin->isFreed() || taint.isGradient;
    });
}

} // namespace halfwise::probe
