#include "app/client/Gains.h"

#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/plan/Totals.h"

namespace halfwise {
namespace {

/// Timings vary by about this much.
constexpr double kNotableRatio = 1.05;

/// The plan's, or else the half dtype that most of its weights have.
DType autocastFor(const Plan& plan, const ModuleTree& tree)
{
    const Totals totals = sumPerModule(tree, resolve(plan, tree))[ModuleTree::kRoot];
    const auto bytes = [&](DType dtype) { return totals.bytes[dtype]; };
    return plan.autocast.value_or(bytes(DType::Fp16) > bytes(DType::Bf16) ? DType::Fp16 : DType::Bf16);
}

OrderedJson variantOf(std::string_view name, const ModuleTree& tree, PlanToWrite plan, std::optional<DType> autocast,
                      std::optional<SnippetOptimizer> optimizer)
{
    if (plan.plan.lossScale.kind != LossScale::Kind::None) // the same work, but no step is skipped and so cheaper
        plan.plan.lossScale = {LossScale::Kind::Static, 1};
    OrderedJson json{{"name", name},
                     {"train", optimizer.has_value()},
                     {"autocast", autocast ? dtypeName(*autocast) : ""},
                     {"code", pythonSnippet(tree, plan, optimizer)}};
    plan.repairs = std::vector<PlanRepair>(1); // at the root, and so everywhere
    json["repaired_code"] = pythonSnippet(tree, plan, optimizer);
    return json;
}

Gain gainFrom(const std::string& name, const Json& json)
{
    if (json.contains("failure"))
        return {name, json["failure"]};
    return {
        name, {}, json.at("seconds"), json.at("passes"), json.at("peak_bytes"), json.at("casts"), json.at("repaired")};
}

std::string comparedWithFp32(double value, double base, std::string_view what)
{
    if (value > base * kNotableRatio)
        return fmt::format("{} times fp32's {}", formatNumber(value / base, 2), what);
    return value * kNotableRatio < base ? fmt::format("{} of fp32's {}", formatPercent(value / base), what)
                                        : fmt::format("about as much {} as fp32", what);
}

} // namespace

std::string formatSeconds(double seconds)
{
    return seconds < 1 ? formatNumber(seconds * 1000) + " ms" : formatNumber(seconds) + " s";
}

std::string formatRatio(double value, double base)
{
    return value > 0 && base > 0 ? fmt::format("{:.{}f}×", value / base, value < 10 * base ? 2 : 0) : "";
}

bool GainReport::disappoints(const GainComparison& comparison) const
{
    const Gain& plan = comparison.plan;
    const Gain& fp32 = comparison.fp32;
    return !plan.isMeasured() || (fp32.isMeasured() && (static_cast<double>(plan.peakBytes) >
                                                            static_cast<double>(fp32.peakBytes) * kNotableRatio ||
                                                        (!isOnCpu() && plan.seconds > fp32.seconds * kNotableRatio)));
}

std::string GainReport::labelOf(const Gain& gain) const
{
    return gain.name == "autocast" ? fmt::format("{} autocast", dtypeName(autocastDType)) : gain.name;
}

std::string GainReport::verdict(const GainComparison& comparison) const
{
    const Gain& plan = comparison.plan;
    const Gain& fp32 = comparison.fp32;
    if (!plan.isMeasured() || !fp32.isMeasured())
        return plan.isMeasured() ? "There is no fp32 run to compare the plan with. " + fp32.failure
                                 : "The plan could not be measured. " + plan.failure;
    const std::string memory =
        comparedWithFp32(static_cast<double>(plan.peakBytes), static_cast<double>(fp32.peakBytes), "memory");
    const std::string time = comparedWithFp32(plan.seconds, fp32.seconds, "time");
    const std::string casts =
        plan.casts > fp32.casts
            ? fmt::format(" It adds {} to each {}.", formatCount(plan.casts - fp32.casts, "cast", "casts"),
                          comparison.trains ? "step" : "pass")
            : "";
    const bool isSlower = plan.seconds > fp32.seconds * kNotableRatio;
    if (isOnCpu())
        return fmt::format("By the estimate, the plan needs {}.{}{}", memory, casts,
                           isSlower ? fmt::format(" On this CPU it is slower, at {}.", time) : "");
    return fmt::format("The plan {}takes {}, and needs {}.{}", isSlower ? "is slower: it " : "", time, memory, casts);
}

std::vector<std::string> GainReport::notes() const
{
    std::vector<std::string> sentences{
        fmt::format("Measured in eager PyTorch {} on {}, with the largest batch: {}.", torchVersion, device, batch)};
    if (isOnCpu())
        sentences.emplace_back("With no GPU, memory is an estimate from the tensors that the operations hold at once. "
                               "The times are this CPU's, and say nothing about a speed-up on a GPU.");
    for (const GainComparison& comparison : comparisons) {
        for (const Gain* gain : comparison.all()) {
            if (gain->repaired || !gain->isMeasured())
                sentences.push_back(fmt::format(
                    "{}, {}: {}", comparison.title(), labelOf(*gain),
                    gain->repaired
                        ? "PyTorch refuses it as it is, so its time includes watching every call for repairs."
                        : gain->failure));
        }
    }
    return sentences;
}

OrderedJson GainReport::toJson(const GainComparison& comparison) const
{
    OrderedJson variants = OrderedJson::array();
    for (const Gain* gain : comparison.all()) {
        const auto measured = [&](auto value) { return gain->isMeasured() ? OrderedJson(value) : OrderedJson(); };
        variants.push_back({{"name", gain->name},
                            {"seconds", measured(gain->seconds)},
                            {"peak_bytes", measured(gain->peakBytes)},
                            {"estimated", isOnCpu()},
                            {"passes", gain->passes},
                            {"casts", measured(gain->casts)},
                            {"failure", gain->isMeasured() ? OrderedJson() : OrderedJson(gain->failure)}});
    }
    return {{"device", device},     {"train", comparison.trains},     {"autocast", dtypeName(autocastDType)},
            {"variants", variants}, {"verdict", verdict(comparison)}, {"notes", notes()}};
}

GainReport measureGains(Runner& runner, const Model& model, const ModuleTree& tree, const PlanToWrite& given,
                        const GainOptions& options, const Progress& progress)
{
    const Plan& plan = given.plan;
    model.requireSource("Measuring");
    using Work = GainOptions::Work;
    const bool hasLoss = runner.hasLoss(model, progress);
    if (options.work == Work::Training && !hasLoss)
        throw badInput("A training step needs a loss, and this model has none. Give its source a loss and targets.");

    GainReport report{.autocastDType = autocastFor(plan, tree)};
    const CheckedPlan checked(plan, given.repairs ? *given.repairs
                                                  : runner.check(model, plan, {options.device}, progress).repairs);
    Plan underAutocast = Plan::uniform(DType::Fp32);
    if (report.autocastDType == DType::Fp16)
        underAutocast.lossScale.kind = LossScale::Kind::Dynamic;

    OrderedJson job = model.source->job("measure", {});
    job.update({{"capture", model.file.string()},
                {"device", runner.engineFor(model).resolveDevice(options.device, progress)}});
    for (const bool trains : {false, true}) {
        if (options.work == (trains ? Work::Inference : Work::Training) || (trains && !hasLoss))
            continue;
        const auto optimizer = trains ? std::optional(options.optimizer) : std::nullopt;
        job["variants"].push_back(variantOf("plan", tree, checked, {}, optimizer));
        job["variants"].push_back(variantOf("fp32", tree, Plan::uniform(DType::Fp32), {}, optimizer));
        job["variants"].push_back(variantOf("autocast", tree, underAutocast, report.autocastDType, optimizer));
        report.comparisons.push_back({trains});
    }

    const Json answer = runner.askSource(model, job, progress);
    report.device = answer.at("device");
    report.torchVersion = answer.at("torch");
    report.batch = answer.at("batch");
    std::size_t index = 0;
    for (GainComparison& comparison : report.comparisons) {
        for (Gain* gain : {&comparison.plan, &comparison.fp32, &comparison.autocast}) {
            *gain = gainFrom(job["variants"][index]["name"], answer.at("results").at(index));
            ++index;
        }
    }
    return report;
}

} // namespace halfwise
