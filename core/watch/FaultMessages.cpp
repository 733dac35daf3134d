#include "core/watch/FaultMessages.h"

#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/training/TrainingFindings.h"

#include <set>

namespace halfwise {
namespace {

using probe::Beginning;

bool isOwnBackward(const probe::Fault& fault)
{
    return !fault.innerSource.empty();
}

std::string actorOf(const probe::Fault& fault)
{
    if (fault.moment.phase != Phase::Backward)
        return fault.op;
    if (!isOwnBackward(fault))
        return backwardOf(fault.op);
    const bool isFunction = fault.op.find('.') == std::string::npos && fault.op != "sum";
    return fmt::format("{} in {}", fault.innerOp,
                       isFunction ? "the backward code of " + fault.op : "a gradient's hook");
}

std::string computedMessage(const probe::Fault& fault)
{
    const std::string_view dtype = dtypeName(fault.dtype);
    const std::string scale = fault.moment.phase == Phase::Backward && fault.scale != 1
                                  ? fmt::format(" at a loss scale of {}", formatNumber(fault.scale, 8))
                                  : "";
    if (fault.followsMask)
        return fmt::format("{} makes NaN from a mask's infinity, as when a whole row is masked, or the mask is "
                           "multiplied by zero.",
                           actorOf(fault));
    if (fault.isNan)
        return fmt::format("{} makes NaN from finite {} values{}, as 0 / 0 or the root of a negative number do.",
                           actorOf(fault), dtype, scale);
    return fmt::format("{} makes infinity from finite values{}, and {} ends at {}.", actorOf(fault), scale, dtype,
                       formatNumber(limitsOf(fault.dtype).largest));
}

std::string messageFor(const probe::Fault& fault, const OptimizerSettings& optimizer)
{
    const std::string_view what = fault.isNan ? "NaN" : "infinity";
    const bool isOfGradient = fault.moment.phase == Phase::Backward && fault.op.empty();
    const std::string place = isOfGradient       ? "The gradient of its parameters"
                              : fault.op.empty() ? (fault.symptom == probe::Symptom::Loss ? "The loss" : "Its result")
                              : fault.op == "torch.compile"           ? "The result of its compiled code"
                              : fault.moment.phase == Phase::Backward ? "A gradient that reaches " + fault.op
                                                                      : "An operand of " + fault.op;
    switch (fault.beginning) {
    case Beginning::Input:
        return fmt::format("The batch holds {} before the model or the loss computes with it. Check the data, and the "
                           "code that prepares it.",
                           what);
    case Beginning::Weight:
        return fmt::format("One of its weights holds {} that no update has made. Check the checkpoint, its cast to {}, "
                           "and any code that writes to the weights.",
                           what, dtypeName(fault.dtype));
    case Beginning::Mask:
        return "The infinity of a mask is not hidden by a softmax, as when a target is itself masked.";
    case Beginning::OtherRank:
        return fmt::format(
            "{} holds {} that came from a rank which is not watched here, or from the sum over the ranks.", place,
            what);
    case Beginning::Unseen:
        return fmt::format("{} holds {} from code that calls no operator, such as a compiled kernel or NumPy. With "
                           "TORCH_COMPILE_DISABLE=1, compiled code shows its operators.",
                           place, what);
    case Beginning::Unwatched:
        return fmt::format("{} holds {} in a step whose operators were not watched. --every 1 names the operator.",
                           place, what);
    case Beginning::Computed: break;
    }
    if (fault.symptom == probe::Symptom::Buffer && fault.op.empty())
        return fmt::format(
            "One of its buffers overflows {}. That may not show in the loss, and breaks the model in eval mode.",
            dtypeName(fault.dtype));
    if (fault.moment.phase == Phase::Optimizer && fault.op.empty() && fault.isNan && fault.dtype != DType::Fp16 &&
        optimizer.epsilon > 0)
        return fmt::format("{} makes weights NaN from finite gradients. Check its learning rate, its schedule and the "
                           "state that it has loaded.",
                           optimizer.name());
    const bool isAdamsDivision = !optimizer.ownClass.empty() && fault.op.find("addcdiv") != std::string::npos;
    if (fault.moment.phase == Phase::Optimizer &&
        (fault.op.empty() || fault.symptom == probe::Symptom::Stall || isAdamsDivision))
        return nonFiniteUpdateMessage(optimizer, fault.dtype, fault.dtype, fault.symptom == probe::Symptom::Stall);
    if (fault.symptom == probe::Symptom::Clamped)
        return computedMessage(fault) +
               " The program then clamps those values to the limit, so they are finite and wrong.";
    return computedMessage(fault) + (fault.symptom == probe::Symptom::Zeros
                                         ? " Other values are then divided by that infinity, and become zero."
                                         : "");
}

} // namespace

Finding findingFor(const RankFault& fault, const OptimizerSettings& optimizer)
{
    const bool isOfUpdate = fault.moment.phase == Phase::Optimizer;
    const FindingKind kind = isOfUpdate                             ? FindingKind::OptimizerNonfinite
                             : fault.isNan                          ? FindingKind::Nan
                             : fault.beginning == Beginning::Weight ? FindingKind::WeightOverflow
                                                                    : FindingKind::Overflow;
    std::string op = fault.op;
    if (fault.beginning == Beginning::Input)
        op = "input";
    else if (op.empty() && isOfUpdate)
        op = optimizer.key() + (fault.symptom == probe::Symptom::Stall ? ".exp_avg_sq" : ".step");
    else if (op.empty())
        op = fault.beginning == Beginning::Weight      ? "weight"
             : fault.symptom == probe::Symptom::Buffer ? "buffer"
                                                       : "unknown";

    Finding finding{kind,
                    Severity::Error,
                    fault.path,
                    op,
                    fault.count,
                    isOwnBackward(fault) ? fault.innerSource : fault.source,
                    messageFor(fault, optimizer)};
    finding.severity = fault.symptom == probe::Symptom::Clamped ? Severity::Warning : Severity::Error;
    finding.moment = fault.moment;
    finding.rank = fault.rank;
    finding.code = fault.code;
    if (fault.moment.phase == Phase::Backward)
        finding.forwardSource = fault.source;
    return finding;
}

std::string effectOf(const probe::Fault& fault)
{
    const std::string_view subject = fault.symptom == probe::Symptom::Loss        ? "The loss holds"
                                     : fault.symptom == probe::Symptom::Output    ? "The model's output holds"
                                     : fault.symptom == probe::Symptom::Gradients ? "The gradients hold"
                                     : fault.symptom == probe::Symptom::Buffer    ? "A buffer holds"
                                                                                  : "The weights hold";
    return fmt::format("{} inf or NaN at step {}.", subject, fault.symptomStep);
}

HALFWISE_JSON(Refusal, ("step", step), ("phase", phase), ("module", module), ("op", op), ("dtypes", dtypes),
              ("source", source), ("code", code), ("message", message))

std::optional<Finding> findingFor(const Refusal& refusal)
{
    const auto says = [text = lowerCase(refusal.message)](std::initializer_list<std::string_view> phrases) {
        return std::ranges::any_of(phrases, [&](std::string_view phrase) { return text.find(phrase) != text.npos; });
    };
    const std::set<DType> dtypes(refusal.dtypes.begin(), refusal.dtypes.end());
    const bool namesHalf = says({"half", "float16", "fp16"});
    const bool isMixed =
        says({"dtype", "type"}) && (dtypes.size() > 1 || namesHalf || (says({"double", "float64"}) && says({"float"})));
    if (!isMixed && !(namesHalf && says({"without overflow", "not implemented for", "unscale"})) &&
        !says({"unsafe to autocast"}))
        return std::nullopt;

    const FindingKind kind = says({"without overflow"}) ? FindingKind::ConstantOverflow
                             : says({"not implemented for", "unsupported dtype", "unsafe to autocast"})
                                 ? FindingKind::NoKernel
                                 : FindingKind::DTypeMismatch;
    Finding finding{kind, Severity::Error, {}, refusal.op.empty() ? "unknown" : refusal.op, 1, refusal.source};
    finding.moment = {refusal.step, refusal.phase};
    finding.code = refusal.code;
    std::vector<std::string> names;
    for (const DType dtype : dtypes)
        names.emplace_back(dtypeName(dtype));
    finding.message = fmt::format("PyTorch raises here: {}.",
                                  trimmed(refusal.message.substr(0, refusal.message.find_last_not_of('.') + 1)));
    if (says({"unscale"}))
        finding.message += " GradScaler needs parameters in fp32: keep the model in fp32, and run it under autocast.";
    else if (names.size() > 1)
        finding.message += fmt::format(" The operands of {} are {}.", refusal.op, listing(names, names.size()));
    return finding;
}

} // namespace halfwise
