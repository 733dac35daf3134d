#include "core/training/TrainingFindings.h"

#include "core/base/Text.h"
#include "core/training/Origins.h"

#include <fmt/core.h>

namespace halfwise {
namespace {

/// Rounding to nearest loses the small updates and enlarges others, which evens out while most are large.
constexpr double kNotableLostShare = 0.25;

/// A batch norm's default momentum lets a bf16 statistic settle up to 3.9% from its limit, which counts as converged.
constexpr double kNotableLag = 0.05;

/// A scale that has settled skips a step or two for a batch with larger gradients.
constexpr std::size_t kSkipsForWarning = 3;
constexpr std::size_t kSkipsForError = 5;

constexpr double kCancelledShareForError = 0.5;

GradientFault placeOfStep(const Program& program, std::optional<std::size_t> index)
{
    if (!index)
        return {0, "loss"};
    const Step& step = program.steps[*index];
    return {step.module, step.operatorName(), step.source};
}

/// One backward step can make inf at one scale and NaN at another.
bool isOfGradients(const Finding& finding)
{
    return finding.moment->phase == Phase::Backward &&
           (finding.kind == FindingKind::Nan || finding.kind == FindingKind::Overflow);
}

std::string atScale(double scale)
{
    return scale == 1 ? "" : fmt::format(" at a loss scale of {}", formatNumber(scale, 8));
}

} // namespace

std::string backwardOf(std::string_view op)
{
    return op == "cast"   ? "The backward cast at its boundary"
           : op == "sum"  ? "The sum of the gradients from all uses of one value"
           : op == "loss" ? "The loss's own gradient"
                          : fmt::format("The backward pass of {}", op);
}

std::string nonFiniteUpdateMessage(const OptimizerSettings& optimizer, DType dtype, DType held, bool stalls)
{
    const std::string_view advice =
        isHalf(dtype) ? "Keep fp32 master weights, or use autocast." : "Lower the learning rate.";
    if (stalls)
        return fmt::format("{}'s mean of squared gradients overflows {}, so those weights never move again. {}",
                           optimizer.name(), dtypeName(dtype), advice);
    const bool lacksEpsilon = optimizer.epsilon <= limitsOf(dtype).smallestSubnormal / 2;
    if (optimizer.kind == OptimizerKind::AdamW && lacksEpsilon && optimizer.learningRate <= 1)
        return fmt::format(
            "{0} makes {1} weights inf or NaN from finite gradients. Its epsilon of {2} is zero in {1}, as "
            "are the squares of small gradients, so it divides by zero. {3}",
            optimizer.name(), dtypeName(dtype), formatNumber(optimizer.epsilon),
            isHalf(dtype) ? advice : "Raise the epsilon.");
    return fmt::format("{} takes weights beyond {}, where {} ends. Lower the learning rate.", optimizer.name(),
                       formatNumber(limitsOf(held).largest), dtypeName(held));
}

Finding TrainingFindings::at(FindingKind kind, Severity severity, const GradientFault& place, Moment moment) const
{
    Finding finding{kind,
                    severity,
                    m_tree.modules()[place.module].path,
                    std::string(place.op),
                    place.count,
                    std::string(place.source)};
    finding.moment = moment;
    return finding;
}

Finding TrainingFindings::keep(const Finding& finding)
{
    // One line of the model's code, or the optimiser, is one cause in whichever module it shows first.
    const auto known = std::find_if(m_findings.begin(), m_findings.end(), [&](const Finding& other) {
        const std::vector<std::string> modules = other.modules();
        const bool isSameKind = other.kind == finding.kind || (isOfGradients(other) && isOfGradients(finding));
        return isSameKind && other.op == finding.op && other.source == finding.source &&
               other.severity == finding.severity && other.moment->phase == finding.moment->phase &&
               (finding.moment->phase != Phase::Forward ||
                std::find(modules.begin(), modules.end(), finding.module) != modules.end());
    });
    if (known == m_findings.end()) {
        m_findings.push_back(finding);
        return finding;
    }
    if (known->module == finding.module && !infoOf(finding.kind).countsWeights)
        known->count += finding.count;
    for (const std::string& module : finding.modules())
        known->addModule(module);
    return finding;
}

Finding TrainingFindings::addForward(Finding finding, std::size_t step)
{
    finding.moment = {step, Phase::Forward};
    finding.edits.clear();
    const bool isReplaced =
        finding.severity == Severity::Note && m_harmfulToGradients.contains({finding.op, finding.source});
    return isReplaced ? finding : keep(finding);
}

Finding TrainingFindings::explainNonFiniteLoss(const MeasuredPass& pass, const std::vector<Finding>& findings,
                                               std::size_t step)
{
    const std::optional<std::size_t> index = originOfNonFiniteLoss(pass);
    const GradientFault place = placeOfStep(pass.program, index);
    Finding own = at(FindingKind::Nan, Severity::Error, place, {step, Phase::Forward});
    for (Finding finding : findings) {
        const std::vector<std::string> modules = finding.modules();
        if (finding.severity == Severity::Error && finding.op == own.op && finding.source == own.source &&
            std::find(modules.begin(), modules.end(), own.module) != modules.end()) {
            finding.module = own.module;
            std::erase(finding.alsoIn, own.module);
            return finding;
        }
    }
    // An error can also leave finite values behind, from which a later step makes NaN.
    if (const Finding* first = firstErrorIn(findings))
        return *first;

    own.count = 1;
    if (!index)
        own.message = "The loss function makes inf or NaN from the model's finite outputs.";
    else if (const auto& diagnosis = pass.steps[*index].diagnosis; diagnosis && diagnosis->finiteOperands)
        own.message = fmt::format("{} makes the inf or NaN that reaches the loss.", place.op);
    else
        own.message = "The inf or NaN that reaches the loss is already in this step's inputs, or in a stored tensor. "
                      "Check the data.";
    return keep(own);
}

Finding TrainingFindings::addBufferOverflow(const BufferOverflow& buffer, DType dtype, std::size_t step)
{
    Finding finding = at(FindingKind::Overflow, Severity::Error,
                         {m_tree.ownerOf(buffer.tensor), "buffer", {}, dtype, buffer.count}, {step, Phase::Forward});
    finding.message =
        fmt::format("The buffer {} overflows {}. That may not show in the loss, and breaks the model in eval mode.",
                    m_tree.tensors()[buffer.tensor].name, dtypeName(dtype));
    return keep(finding);
}

Finding TrainingFindings::addOverflowInDerivative(const MeasuredPass& pass, std::size_t origin,
                                                  const GradientFault& fault, std::size_t step)
{
    Finding finding =
        at(FindingKind::Overflow, Severity::Error, placeOfStep(pass.program, origin), {step, Phase::Forward});
    finding.count = pass.overflowsAt(origin);
    if (const Operation* operation = pass.program.steps[origin].operation; operation && operation->site)
        finding.code = operation->site->text;
    finding.message =
        fmt::format("{} overflows {}. The module's result is right all the same, but the derivative of {} "
                    "makes NaN from that infinity, at any loss scale. Move the module to a dtype of more "
                    "range.",
                    finding.op, dtypeName(pass.steps[origin].dtype), fault.op);
    m_harmfulToGradients.emplace(finding.op, finding.source);
    std::erase_if(m_findings, [&](const Finding& other) {
        return other.severity == Severity::Note && other.moment->phase == Phase::Forward && other.op == finding.op &&
               other.source == finding.source;
    });
    return keep(finding);
}

Finding TrainingFindings::addNonFiniteGradient(const GradientFault& fault, double scale, bool failsAtAnyScale,
                                               std::size_t step)
{
    const LossScale::Kind scaling = m_recipe.lossScale.kind;
    const bool isRoutine = scaling == LossScale::Kind::Dynamic && !failsAtAnyScale;
    Finding finding = at(fault.isNan ? FindingKind::Nan : FindingKind::Overflow,
                         isRoutine ? Severity::Note : Severity::Error, fault, {step, Phase::Backward});
    const double limit = limitsOf(fault.dtype).largest;
    const std::string problem =
        fault.isNan ? fmt::format("makes NaN from finite {} gradients{}", dtypeName(fault.dtype), atScale(scale))
        : fault.size > limit
            ? fmt::format("reaches {}{}, and {} ends at {}", formatNumber(fault.size), atScale(scale),
                          dtypeName(fault.dtype), formatNumber(limit))
            : fmt::format("makes infinity from finite {} gradients{}", dtypeName(fault.dtype), atScale(scale));
    const std::string_view consequence =
        failsAtAnyScale
            ? (fault.dtype == DType::Fp16 ? "No loss scale prevents that. Move the module to a dtype of more range."
                                          : "No loss scale prevents that.")
        : scaling == LossScale::Kind::None   ? "With no loss scaling, nothing keeps such a step from the weights."
        : scaling == LossScale::Kind::Static ? "Each such step is skipped. Lower the scale, or make it dynamic."
                                             : "Each such step is skipped, and halves the scale.";
    finding.message = fmt::format("{} {}. {}", backwardOf(fault.op), problem, consequence);
    m_lastSkip = {finding.op, finding.source};
    return keep(finding);
}

Finding TrainingFindings::addNonFiniteUpdate(std::size_t module, DType dtype, DType held, const UpdateCounts& counts,
                                             std::size_t step)
{
    const bool makesNonFinite = counts.nonFinite > 0;
    const std::string op = fmt::format("{}.{}", m_recipe.optimizer.key(), makesNonFinite ? "step" : "exp_avg_sq");
    Finding finding =
        at(FindingKind::OptimizerNonfinite, Severity::Error,
           {module, op, {}, dtype, makesNonFinite ? counts.nonFinite : counts.stalled}, {step, Phase::Optimizer});
    finding.message = nonFiniteUpdateMessage(m_recipe.optimizer, dtype, held, !makesNonFinite);
    return keep(finding);
}

void TrainingFindings::addCancellation(const GradientFault& fault, std::size_t step)
{
    if (fault.size <= kNotableFlushedShare)
        return;
    Finding finding =
        at(FindingKind::Overflow, fault.size >= kCancelledShareForError ? Severity::Error : Severity::Warning, fault,
           {step, Phase::Backward});
    finding.message =
        fmt::format("{} divides by a square that overflows fp16, so {} of its gradients are zero. No loss "
                    "scale prevents that. Move the module to a dtype of more range.",
                    backwardOf(fault.op), formatPercent(fault.size));
    keep(finding);
}

void TrainingFindings::addNonFiniteReferenceLoss(const MeasuredPass& reference, std::size_t step)
{
    Finding finding = at(FindingKind::ReferenceNonfinite, Severity::Error,
                         placeOfStep(reference.program, originOfNonFiniteLoss(reference)), {step, Phase::Forward});
    finding.count = 1;
    finding.message = "The reference's own loss is inf or NaN, which no plan causes. Check the data, the weights and "
                      "the learning rate.";
    keep(finding);
}

void TrainingFindings::addNonFiniteReferenceGradient(const GradientFault& fault, std::size_t step)
{
    Finding finding = at(FindingKind::ReferenceNonfinite, Severity::Error, fault, {step, Phase::Backward});
    finding.message = fmt::format("{} makes inf or NaN in the reference too, which no plan causes. Check the model's "
                                  "code, the data and the learning rate.",
                                  backwardOf(fault.op));
    keep(finding);
}

void TrainingFindings::addUnderflows(const GradientComparison& gradients, double scale, std::size_t step)
{
    for (const GradientFault& fault : gradients.underflows) {
        const auto [entry, isNew] = m_underflows.try_emplace(fault.module);
        Loss& loss = entry->second;
        if (isNew)
            loss.finding = at(FindingKind::GradientUnderflow, Severity::Warning, fault, {step, Phase::Backward});
        loss.finding.count += isNew ? 0 : fault.count;
        if (fault.size <= loss.share)
            continue;
        loss.share = fault.size;
        loss.finding.message = fmt::format(
            "Gradients that held {} of their norm flush to zero{}, since {} begins at {}. {}",
            formatPercent(fault.size), atScale(scale), dtypeName(fault.dtype),
            formatNumber(limitsOf(fault.dtype).smallestSubnormal, 2),
            m_recipe.lossScale.kind == LossScale::Kind::Dynamic ? "Move the module to a dtype of more range."
            : scale == 1                                        ? "Scale the loss."
                                                                : "Raise the scale.");
    }
    for (std::size_t i = 0; !gradients.underflows.empty() && i < gradients.starved.size(); ++i) {
        if (!m_underflows.contains(gradients.starved[i]))
            m_underflows[gradients.underflows[0].module].finding.addModule(m_tree.modules()[gradients.starved[i]].path);
    }
}

void TrainingFindings::setLostUpdates(std::size_t module, DType dtype, const UpdateCounts& total, std::size_t step)
{
    const double share = total.lostNorm().value_or(0);
    const bool isNotable = isHalf(dtype) && share > kNotableLostShare;
    if (!isNotable && !m_lostUpdates.contains(module))
        return;
    const std::string op = fmt::format("{}.step", m_recipe.optimizer.key());
    Loss& loss =
        m_lostUpdates
            .try_emplace(module,
                         Loss{at(FindingKind::UpdateLost, Severity::Warning, {module, op}, {step, Phase::Optimizer})})
            .first->second;
    loss.share = share;
    loss.isNotable = isNotable;
    loss.finding.count = total.lost;
    loss.finding.message =
        fmt::format("{} of its updates, with {} of their norm, are too small to change a {} weight. "
                    "Keep fp32 master weights, or use autocast.",
                    formatPercent(total.lostShare().value_or(0)), formatPercent(share), dtypeName(dtype));
}

void TrainingFindings::setBufferLags(const std::vector<BufferLag>& lags, const Resolution& resolution, std::size_t step)
{
    for (const BufferLag& buffer : lags) {
        const bool isNotable = buffer.lag > kNotableLag * std::max(buffer.movement, buffer.reach);
        if (!isNotable && !m_bufferLags.contains(buffer.tensor))
            continue;
        const Finding first = at(FindingKind::UpdateLost, Severity::Warning, {m_tree.ownerOf(buffer.tensor), "buffer"},
                                 {step, Phase::Forward});
        Loss& loss = m_bufferLags.try_emplace(buffer.tensor, Loss{first}).first->second;
        loss.share = buffer.lag < buffer.movement ? buffer.lag / buffer.movement : 1;
        loss.isNotable = isNotable;
        loss.finding.count = buffer.count;
        loss.finding.message = fmt::format("{} stops moving: the forward pass's updates are too small to change its {} "
                                           "values, which lack {} of the change that they make in fp32. Keep that "
                                           "tensor in fp32.",
                                           m_tree.tensors()[buffer.tensor].name,
                                           dtypeName(resolution.tensors[buffer.tensor]), formatPercent(loss.share));
    }
}

void TrainingFindings::appendByClass(const std::map<std::size_t, Loss>& losses, std::vector<Finding>& findings) const
{
    std::map<std::string_view, std::vector<const Loss*>> classes;
    for (const auto& [key, loss] : losses) {
        const Module& own = m_tree.modules()[m_tree.findModule(loss.finding.module).value_or(ModuleTree::kRoot)];
        if (loss.isNotable)
            classes[own.type.empty() ? own.path : own.type].push_back(&loss);
    }
    for (const auto& [name, members] : classes) {
        const auto isMilder = [](const Loss* a, const Loss* b) { return a->share < b->share; };
        Finding& finding =
            findings.emplace_back((*std::max_element(members.begin(), members.end(), isMilder))->finding);
        for (const Loss* member : members) {
            for (const std::string& path : member->finding.modules())
                finding.addModule(path);
        }
    }
}

void TrainingFindings::judgeSkips(Finding& cause, const Skips& skips) const
{
    const bool areAllSkipped = skips.count > skips.step;
    if (skips.scale <= 1) {
        cause.severity = Severity::Error;
        cause.message += " That has not helped so far, so move this module to a dtype of more range.";
    } else if (areAllSkipped && skips.count < m_recipe.steps) {
        cause.severity = Severity::Warning;
        cause.message += " No step has updated the weights so far.";
    } else if (areAllSkipped) {
        cause.severity = Severity::Error;
        cause.message += fmt::format(" The run was too short for the scale to settle: it ended at {} with no update "
                                     "made. A lower scale may well work, so train for more steps.",
                                     formatNumber(skips.scale, 8));
    } else if (skips.count >= kSkipsForWarning) {
        cause.severity = skips.count >= kSkipsForError ? Severity::Error : Severity::Warning;
        cause.message += fmt::format(" No step from {} on has updated the weights. Train for more steps to see whether "
                                     "the scale settles again, or lower the learning rate.",
                                     skips.step + 1 - skips.count);
    }
}

std::vector<Finding> TrainingFindings::all(const Skips& skips) const
{
    std::vector<Finding> findings = m_findings;
    for (const auto* losses : {&m_underflows, &m_lostUpdates, &m_bufferLags})
        appendByClass(*losses, findings);
    for (Finding& finding : findings) {
        if (skips.count > 0 && finding.moment->phase == Phase::Backward && finding.severity == Severity::Note &&
            std::pair(finding.op, finding.source) == m_lastSkip)
            judgeSkips(finding, skips);
        // A finding of the forward analysis has named its other modules already.
        const bool isFromForwardAnalysis =
            finding.moment->phase == Phase::Forward && infoOf(finding.kind).role != FindingKindInfo::Role::TrainingOnly;
        if (!isFromForwardAnalysis && !finding.alsoIn.empty())
            finding.message +=
                fmt::format(" It also happens in {}{}.", moduleLabel(finding.alsoIn[0]),
                            finding.alsoIn.size() > 1 ? fmt::format(" and {} more", finding.alsoIn.size() - 1) : "");
    }
    std::stable_sort(findings.begin(), findings.end(),
                     [](const Finding& a, const Finding& b) { return a.moment < b.moment; });
    return findings;
}

} // namespace halfwise
