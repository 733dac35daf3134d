#include "core/export/Loader.h"

#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/checkpoint/ModelFolder.h"
#include "core/export/EmbeddedPlan.h"
#include "core/export/ExportedConfig.h"
#include "core/export/FolderContents.h"

#include <regex>
#include <set>

namespace halfwise {
namespace {

/// Returns the Auto class that builds a configuration's model, by its own `auto_map` or else by transformers' way of
/// naming classes. Empty if neither tells.
std::string autoClassOf(const std::string& config)
{
    const std::string architecture = architectureOf(config);
    const auto has = [&](const char* key) { return config.find(fmt::format("\"{}\"", key)) != std::string::npos; };
    const std::regex own(R"re("(AutoModel\w{0,99})"\s{0,99}:\s{0,99}"[^"]{0,999}\.)re" + architecture + '"');
    std::smatch found;
    if (std::regex_search(config, found, own))
        return found[1];
    if (architecture.ends_with("LMHeadModel"))
        return "AutoModelForCausalLM";
    if (architecture.ends_with("ForConditionalGeneration"))
        return has("vision_config")                                   ? "AutoModelForImageTextToText"
               : has("num_mel_bins") || has("input_feat_per_channel") ? "AutoModelForSpeechSeq2Seq"
                                                                      : "AutoModelForSeq2SeqLM";
    static const std::regex task("For(CausalLM|MaskedLM|CTC|PreTraining|MultipleChoice|QuestionAnswering|"
                                 "(Sequence|Token|Image|Video)Classification|ObjectDetection|SemanticSegmentation|"
                                 "DepthEstimation)$");
    return std::regex_search(architecture, found, task) ? "AutoModel" + found.str() : "";
}

/// Returns why an export's weights alone do not give its plan, or nothing if they do.
std::string_view needOf(const ModuleTree& tree, const Plan& embedded, const Resolution& resolution,
                        const std::vector<ExportedTensor>& tensors)
{
    std::set<DType> dtypes;
    for (const ExportedTensor& tensor : tensors) {
        if (tensor.identity && tensor.stored->isConvertible())
            dtypes.insert(tensor.dtype);
    }
    // With no rule, only buffers that the model computes for itself can differ from weights in one dtype.
    if (isMixed(tree, resolution) && !(embedded.rules.empty() && dtypes.size() == 1))
        return "Its dtypes are mixed";
    if (embedded.autocast)
        return "It runs under autocast";
    return embedded.saved.repairs && !embedded.saved.repairs->empty() ? "It needs repairs" : "";
}

void addSizes(Loader& loader, const std::vector<ExportedTensor>& tensors, const std::string& config)
{
    loader.plainDType = commonDType(tensors).value_or(configuredDType(config).value_or(DType::Fp32));
    std::set<std::size_t> seen;
    for (const ExportedTensor& tensor : tensors) {
        if (!tensor.identity || !seen.insert(*tensor.identity).second)
            continue;
        loader.plannedBytes += tensor.byteCount();
        loader.plainBytes +=
            byteSize(tensor.stored->isConvertible() ? loader.plainDType : tensor.dtype, tensor.stored->data.count());
    }
}

} // namespace

std::string_view Loader::key() const
{
    constexpr std::string_view kKeys[] = {"halfwise", "transformers", "plan_code", "foreign",   "adapter",
                                          "snippet",  "program",      "onnx",      "compressed"};
    return kKeys[static_cast<std::size_t>(kind)];
}

std::string Loader::code(const std::string& path) const
{
    const std::string literal = dumpJson(path);
    const auto pretrained = [&](std::string_view options) {
        return fmt::format("from transformers import {0}{1}\n\nmodel = {0}.from_pretrained({2}{3})",
                           name.empty() ? "AutoModel" : name, name.empty() ? "  # or the Auto class of its task" : "",
                           literal, options);
    };
    switch (kind) {
    case Kind::PlanCode: return pretrained(", trust_remote_code=True");
    case Kind::Compressed: return pretrained("") + "  # needs: pip install compressed-tensors";
    case Kind::Transformers:
        return pretrained("") + fmt::format("\n\n# That may keep some tensors in fp32. For the very bits of the run:\n"
                                            "# import halfwise; halfwise.load(model, {})",
                                            literal);
    case Kind::Snippet:
        return fmt::format("import runpy\n\n# With your model as it is stored:\n"
                           "runpy.run_path({})[\"apply_plan\"](model)",
                           literal);
    case Kind::Adapter:
        return fmt::format("import peft\n\nmodel = peft.PeftModel.from_pretrained(base_model, {})", literal);
    case Kind::Program: return fmt::format("import torch\n\nmodel = torch.export.load({}).module()", literal);
    case Kind::Onnx: return fmt::format("import onnxruntime\n\nsession = onnxruntime.InferenceSession({})", literal);
    case Kind::Foreign:
        if (!name.empty())
            return fmt::format("import {}\n\nmodel = {}({})", name.substr(0, name.find('.')), name, literal);
        break;
    case Kind::Halfwise: break;
    }
    return fmt::format("import halfwise\n\n# Build the model as you always do, and then:\nhalfwise.load(model, {}){}",
                       literal,
                       !need.empty() ? "\n# Plain loading alone would not give you this plan."
                       : isChecked   ? "\n# In one dtype, it also loads like any other checkpoint."
                                     : "");
}

std::string Loader::sentences() const
{
    const std::string call = (name.empty() ? "an Auto class's " : name + '.') + "from_pretrained";
    if (kind == Kind::PlanCode)
        return fmt::format("{}, so it carries its plan as code. Load it with {}(path, trust_remote_code=True), which "
                           "needs no Halfwise and takes {}.\nWithout that code it loads in {} and takes {}, and "
                           "halfwise.load(model, path) then gives it the plan.",
                           need, call, formatBytes(plannedBytes), dtypeName(plainDType), formatBytes(plainBytes));
    if (kind == Kind::Transformers)
        return fmt::format("Load it with {}(path). That may keep some tensors in fp32, which halfwise.load(model, "
                           "path) then converts.",
                           call);
    if (kind == Kind::Compressed)
        return fmt::format(
            "Load it with {}(path), which needs the compressed-tensors package. transformers unpacks the "
            "weights on the first pass, so only a server such as vLLM saves memory with it.",
            call);
    if (kind == Kind::Adapter)
        return "Load it with peft.PeftModel.from_pretrained(base_model, path), which widens it to fp32 unless you pass "
               "autocast_adapter_dtype=False.";
    if (kind == Kind::Foreign)
        return name.empty() ? "It loads as its original does." : fmt::format("Load it with {}(path).", name);
    if (kind != Kind::Halfwise)
        return "";
    return need.empty() ? "Load it like any checkpoint into a model of that dtype, or with halfwise.load(model, path)."
                        : fmt::format("{}, so load it with halfwise.load(model, path).", need);
}

Loader loaderOf(const ModuleTree& tree, const PlanToWrite& plan, const std::filesystem::path& path, bool isInPipeline)
{
    using Kind = Loader::Kind;
    const Checkpoint& checkpoint = tree.checkpoint();
    const ExportFormat format = exportFormatOf(path);
    if (format != ExportFormat::Weights && format != ExportFormat::Folder)
        return {format == ExportFormat::Pt2    ? Kind::Program
                : format == ExportFormat::Onnx ? Kind::Onnx
                                               : Kind::Snippet};

    const Resolution resolution = resolve(plan.plan, tree);
    const std::vector<ExportedTensor> tensors = exportedTensors(tree, resolution);
    Loader loader{.need = needOf(tree, planToEmbed(plan, tree), resolution, tensors),
                  .isChecked = plan.repairs || !checkpoint.hasGraph};
    if (format == ExportFormat::Weights) {
        loader.name = formatWithExtension(knownExtensionOf(path.filename().string()))->pythonLoader;
        const bool isForeign =
            !loader.name.empty() || (rewritesOwnFile(checkpoint, path) && !checkpoint.format->isStateDict);
        loader.kind = isForeign ? Kind::Foreign : Kind::Halfwise;
        if (hasAdapterKeys(checkpoint.origin))
            loader.need = "It holds a PeftModel's base and adapter";
        return loader;
    }
    if (isAdapter(checkpoint))
        return {Kind::Adapter};

    const std::string config = modelConfigOf(checkpoint);
    if (!resolution.formats.empty())
        return {Kind::Compressed, autoClassOf(config)};
    // A quantised model's loader decides on its dtypes.
    const bool isQuantised = config.find(R"("quantization_config")") != std::string::npos;
    if (!isTransformersConfig(config) || isInPipeline || (isQuantised && !loader.need.empty()))
        return loader;
    loader.kind = loader.need.empty() ? Kind::Transformers : Kind::PlanCode;
    loader.name = autoClassOf(config);
    addSizes(loader, tensors, config);
    return loader;
}

} // namespace halfwise
