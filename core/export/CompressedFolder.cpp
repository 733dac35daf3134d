#include "core/export/CompressedFolder.h"

#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/checkpoint/ModelFolder.h"
#include "core/checkpoint/lowbit/PackedLayout.h"
#include "core/export/ExportedConfig.h"
#include "core/export/FolderContents.h"
#include "core/export/PackingLimits.h"
#include "core/plan/Runtimes.h"

#include <algorithm>

namespace halfwise {
namespace {

/// Returns the "weights" of a configuration's group, or with `ofInputs` its "input_activations".
OrderedJson argumentsOf(const LowBitFormat& layer, bool ofInputs)
{
    using enum LowBitFormat::Scaling;
    const LowBitFormat format = ofInputs ? layer.ofInputs() : layer;
    const std::map<LowBitFormat::Scaling, const char*> strategies{
        {Tensor, "tensor"}, {Block, "block"}, {Channel, ofInputs ? "token" : "channel"},
        {Group, "group"},   {Mx, "group"},    {Nv, "tensor_group"}};
    OrderedJson json{{"type", format.element == LowBitFormat::Element::Integer ? "int" : "float"},
                     {"num_bits", format.bits},
                     {"strategy", strategies.at(format.scaling)},
                     {"symmetric", !format.isAsymmetric},
                     {"dynamic", ofInputs && format.scaling == Nv ? OrderedJson("local") : OrderedJson(ofInputs)}};
    if (format.scaling == Block)
        json["block_structure"] = {format.group, format.group};
    else if (format.group > 0)
        json["group_size"] = format.group;
    if (format.unpacksToBf16())
        json["scale_dtype"] = format.scaling == Mx ? "torch.uint8" : "torch.float8_e4m3fn";
    return json;
}

std::string layerLabel(const ModuleTree& tree, std::size_t weight)
{
    return moduleLabel(parentPath(tree.tensors()[weight].name));
}

void checkDestination(const ModuleTree& tree, const std::filesystem::path& path, bool isInPipeline)
{
    const Checkpoint& checkpoint = tree.checkpoint();
    if (exportFormatOf(path) != ExportFormat::Folder)
        throw badInput("Low-bit formats are exported as a compressed-tensors folder, and {} is a file. Name a folder, "
                       "or take the formats off.",
                       path.string());
    if (isAdapter(checkpoint) || hasAdapterKeys(checkpoint.origin))
        throw badInput("A compressed-tensors folder cannot hold an adapter beside its base. Pass --adapter merge.");
    const std::string config = modelConfigOf(checkpoint);
    if (!isTransformersConfig(config) || isInPipeline)
        throw badInput(
            "Only transformers loads a compressed-tensors folder, and this is not one of its models. Take the "
            "formats off to export it. halfwise.apply gives your own model their values.");
    if (config.find(R"("quantization_config")") != std::string::npos)
        throw badInput("The model is quantised already, and a folder has room for one way. Start from its original.");
}

/// Throws unless all modules have one dtype in which the formats load.
void checkDTypes(const ModuleTree& tree, const Resolution& resolution)
{
    const DType dtype = resolution.formats.begin()->second.dtype;
    const std::string advice = "Begin the plan with --set '*=bf16', and give the formats after that.";
    for (std::size_t module = 0; module < tree.modules().size(); ++module) {
        if (resolution.dtypeOf(module) != dtype)
            throw badInput("The plan has {} in {} and {} in {}, and transformers loads a compressed-tensors folder in "
                           "one dtype. {}",
                           layerLabel(tree, resolution.formats.begin()->first), dtypeName(dtype),
                           moduleLabel(tree.modules()[module].path), dtypeName(resolution.dtypeOf(module)), advice);
    }
    for (const auto& [weight, quantisation] : resolution.formats) {
        if (quantisation.dtype != dtype || (quantisation.format.unpacksToBf16() && dtype != DType::Bf16))
            throw badInput("{} has {} in {}, and transformers unpacks that to {}, so the first pass would fail. {}",
                           layerLabel(tree, weight), quantisation.format.name(), dtypeName(quantisation.dtype),
                           quantisation.format.unpacksToBf16() ? "bf16" : dtypeName(dtype), advice);
    }
}

} // namespace

bool hasCompressedExport(const Checkpoint& checkpoint)
{
    return isTransformersConfig(modelConfigOf(checkpoint));
}

void checkCompressedExport(const ModuleTree& tree, const PlanToWrite& plan, const Resolution& resolution,
                           const std::filesystem::path& path, bool isInPipeline)
{
    if (resolution.formats.empty())
        return;
    checkDestination(tree, path, isInPipeline);
    checkDTypes(tree, resolution);
    if (resolution.autocast || !resolution.inputs.empty())
        throw badInput("The plan has {}, which a compressed-tensors folder cannot carry. Remove that, or the formats.",
                       resolution.autocast ? "autocast" : "a rule for an input");
    if (plan.repairs && !plan.repairs->empty())
        throw badInput("PyTorch would raise at {} in {}, and a compressed-tensors folder cannot carry the repair. Give "
                       "the model a dtype in which it needs none.",
                       plan.repairs->at(0).op, moduleLabel(plan.repairs->at(0).module));
    std::set<std::size_t> written;
    for (const ExportedTensor& tensor : exportedTensors(tree, resolution)) {
        if (tensor.quantisation && lastPart(tensor.key) == "weight")
            written.insert(tensor.identity.value());
    }
    const PackingLimits limits(tree.checkpoint());
    limits.checkModel();
    for (const auto& [weight, quantisation] : resolution.formats) {
        limits.check(tree.modules()[tree.ownerOf(weight)].path, quantisation.format);
        if (!written.contains(weight))
            throw badInput("The checkpoint has no weight of its own for {}: its loader makes that from others, and "
                           "could not from packed ones. Take the format off that layer.",
                           layerLabel(tree, weight));
    }
}

std::string withQuantisation(std::string_view config, const ModuleTree& tree, const Plan& plan,
                             const Resolution& resolution)
{
    std::map<LowBitFormat, std::vector<std::string>> targets;
    std::vector<std::string> ignored; // vLLM wants every linear layer in a group or here
    for (const LinearLayer& layer : linearLayersOf(tree, plan.saved)) {
        const auto format = layer.weight ? resolution.precisionOfTensor(tree, *layer.weight).format() : std::nullopt;
        (format ? targets[*format] : ignored).push_back(layer.path);
    }
    OrderedJson groups = OrderedJson::object();
    std::set<std::string_view> compressions;
    for (const auto& [format, paths] : targets) {
        compressions.insert(compressionNameOf(format));
        const std::string name = fmt::format("group_{}", groups.size());
        groups[name] = {{"targets", paths},
                        {"format", compressionNameOf(format)},
                        {"weights", argumentsOf(format, false)},
                        {"input_activations", format.roundsInputs ? argumentsOf(format, true) : OrderedJson()}};
    }
    const OrderedJson quantisation{{"quant_method", "compressed-tensors"},
                                   {"quantization_status", "compressed"},
                                   {"format", compressions.size() == 1 ? *compressions.begin() : "mixed-precision"},
                                   {"ignore", ignored},
                                   {"config_groups", groups}};
    std::string entry = dumpJson(OrderedJson{{"quantization_config", quantisation}}, 2);
    entry = ',' + entry.substr(1, entry.size() - 3); // without its own braces
    std::string text = withDType(config, resolution.formats.begin()->second.dtype);
    return text.insert(text.find_last_not_of(" \t\r\n", text.rfind('}') - 1) + 1, entry);
}

std::vector<std::string> compressedExportNotes(const ModuleTree& tree, const Plan& plan, const Resolution& resolution)
{
    std::vector<std::string> notes{describeRuntimes(runtimesFor(tree, resolution, plan.saved))};
    if (const std::vector<std::string> split = splitJoinedLayers(tree, resolution, plan.saved); !split.empty())
        notes.push_back(fmt::format("Warning: vLLM joins {} into one matrix, and needs one format for them.",
                                    listing(split, split.size())));
    if (plan.needsCalibration() && plan.calibration)
        notes.push_back(fmt::format("GPTQ was calibrated on {}.", plan.calibration->label()));

    std::map<std::string, std::uint64_t> unreachable; // the bytes of matrices, by class
    std::uint64_t all = 0;
    for (const ExportedTensor& tensor : exportedTensors(tree, resolution)) {
        all += tensor.byteCount();
        const Module* owner = tensor.identity ? &tree.modules()[tree.ownerOf(*tensor.identity)] : nullptr;
        if (owner && tree.hasTypes() && !owner->isLinear && !owner->type.ends_with("Embedding") &&
            tensor.stored->data.shape.size() > 1)
            unreachable[owner->type] += tensor.byteCount();
    }
    for (const auto& [type, bytes] : unreachable) {
        if (bytes > all / 4)
            notes.push_back(
                fmt::format("{} of weights are in {} modules, which are no linear layers and take no format.",
                            formatBytes(bytes), printable(type)));
    }
    return notes;
}

} // namespace halfwise
