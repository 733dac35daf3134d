#include "app/jobs/BenchmarkJob.h"

#include "app/jobs/RunJob.h"
#include "core/base/JsonFields.h"
#include "core/plan/Totals.h"

namespace halfwise {

// Python answers with either "failure" or the other keys.
HALFWISE_JSON(BenchmarkVariant, ("failure", failure, Defaulted), ("seconds", seconds, Defaulted),
              ("passes", passes, Defaulted), ("peak_bytes", peakBytes, Defaulted), ("casts", casts, Defaulted),
              ("repaired", repaired, Defaulted))

namespace {

/// Returns the plan's autocast dtype, or else the half dtype that most of its weights have.
DType autocastFor(const Plan& plan, const ModuleTree& tree)
{
    const Totals totals = sumPerModule(tree, resolve(plan, tree))[ModuleTree::kRoot];
    const auto bytes = [&](DType dtype) { return totals.bytes[dtype]; };
    return plan.autocast.value_or(bytes(DType::Fp16) > bytes(DType::Bf16) ? DType::Fp16 : DType::Bf16);
}

OrderedJson variantOf(std::string_view name, const ModuleTree& tree, PlanToWrite plan, std::optional<DType> autocast,
                      std::optional<OptimizerSettings> optimizer)
{
    if (plan.plan.lossScale.kind != LossScale::Kind::None) // a fixed scale of 1 does the same work, and skips no step
        plan.plan.lossScale = {LossScale::Kind::Static, 1};
    if (optimizer) // every timed step updates the weights
        optimizer->accumulate = 1;
    OrderedJson json{{"name", name},
                     {"train", optimizer.has_value()},
                     {"autocast", autocast ? dtypeName(*autocast) : ""},
                     {"code", pythonSnippet(tree, plan, optimizer)}};
    plan.repairs = std::vector<PlanRepair>(1); // a repair at the root turns on repairs in every module
    json["repaired_code"] = pythonSnippet(tree, plan, optimizer);
    return json;
}

BenchmarkReport measure(Engine& engine, const Model& model, const ModuleTree& tree, const CheckedPlan& plan,
                        const std::vector<BenchmarkComparison>& wanted, const BenchmarkOptions& options,
                        const Progress& progress)
{
    BenchmarkReport report{.autocastDType = autocastFor(plan.plan(), tree), .comparisons = wanted};
    Plan underAutocast = Plan::uniform(DType::Fp32);
    if (report.autocastDType == DType::Fp16)
        underAutocast.lossScale.kind = LossScale::Kind::Dynamic;

    OrderedJson request = model.source.value().pythonRequest("measure", {});
    request.update(OrderedJson(options.settings));
    request.update(
        {{"capture", model.file.string()}, {"device", engine.resolveDevice(options.settings.device, progress)}});
    OrderedJson& variants = request["variants"];
    for (const BenchmarkComparison& comparison : wanted) {
        const auto optimizer = comparison.trains ? std::optional(options.optimizer) : std::nullopt;
        variants.push_back(variantOf("plan", tree, plan, {}, optimizer));
        variants.push_back(variantOf("fp32", tree, Plan::uniform(DType::Fp32), {}, optimizer));
        variants.push_back(variantOf("autocast", tree, underAutocast, report.autocastDType, optimizer));
    }

    const Json answer = engine.askPython(request, progress);
    report.device = answer.at("device");
    report.torchVersion = answer.at("torch");
    report.batch = answer.at("batch");
    std::size_t index = 0;
    for (BenchmarkComparison& comparison : report.comparisons) {
        for (BenchmarkVariant* variant : {&comparison.plan, &comparison.fp32, &comparison.autocast}) {
            answer.at("results").at(index).get_to(*variant);
            variant->name = variants[index++]["name"];
        }
    }
    return report;
}

} // namespace

BenchmarkResult benchmarkJob(Engines& engines, const JobInput& input, const BenchmarkOptions& options,
                             const Progress& progress)
{
    using Work = BenchmarkOptions::Work;
    input.model.requireSource("Measuring");
    if (input.plan.hasFormats())
        throw badInput(
            "Plain PyTorch computes a low-bit layer from its unpacked weight, so its time and memory would be "
            "those of the layer's dtype. Measure the export on your server.");
    Engine& engine = input.engineIn(engines);
    std::vector<BenchmarkComparison> wanted;
    if (options.work != Work::Training)
        wanted.push_back({.trains = false});
    if (options.work != Work::Inference && engine.hasLoss(input.model, progress))
        wanted.push_back({.trains = true});
    if (wanted.empty())
        throw badInput("A training step needs a loss, and this model has none. Give its source a loss and targets.");

    RunSettings forGpu = options.settings;
    forGpu.exact = false; // the timed code makes the repairs that a GPU needs too
    const CheckedPlan checked = checkJob(engines, input, forGpu, progress);
    const BenchmarkReport report = measure(engine, input.model, *input.tree, checked, wanted, options, progress);
    return {{input.plan, options.settings, report.device, true}, report};
}

} // namespace halfwise
