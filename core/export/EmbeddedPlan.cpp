#include "core/export/EmbeddedPlan.h"

#include "core/base/JsonFields.h"
#include "core/export/Export.h"
#include "core/export/ExportedFolder.h"
#include "core/export/PackingLimits.h"
#include "core/plan/edits/CarryOver.h"

#include <set>

namespace halfwise {
namespace {

/// For halfwise.load: the keys that are not the model's names, and the model's tensors that the checkpoint never had.
OrderedJson keyMapping(const ModuleTree& tree, const std::vector<ExportedTensor>& tensors)
{
    OrderedJson json{{"keys", OrderedJson::object()}, {"absent", OrderedJson::array()}};
    std::set<const StoredTensor*> present;
    for (const ExportedTensor& tensor : tensors) {
        present.insert(tensor.stored);
        if (!tensor.identity || tensor.key != tensor.stored->name)
            json["keys"][tensor.key] = tensor.identity ? OrderedJson(tensor.stored->name) : OrderedJson();
    }
    for (const StoredTensor& tensor : tree.tensors()) {
        if (tensor.persistent && !present.contains(&tensor))
            json["absent"].push_back(tensor.name);
    }
    return json;
}

/// For halfwise.load: the stored values of the small buffers that are no part of the state dict.
OrderedJson nonPersistentBuffers(const ModuleTree& tree)
{
    constexpr std::uint64_t kMaxBytes = 1'000'000;
    OrderedJson json = OrderedJson::object();
    std::uint64_t total = 0;
    for (const StoredTensor& tensor : tree.tensors()) {
        const std::uint64_t bytes = tensor.data.byteCount();
        if (tensor.persistent || tensor.tiedTo || !isPlanDType(tensor.data.dtype) || bytes == 0 ||
            total + bytes > kMaxBytes)
            continue;
        total += bytes;
        std::string hex;
        tensor.data.read([&](Bytes piece) {
            for (const std::byte byte : piece)
                hex += fmt::format("{:02x}", static_cast<unsigned>(byte));
        });
        json[tensor.name] = {{"dtype", dtypeName(tensor.data.dtype)}, {"hex", hex}};
    }
    return json;
}

/// `keys` has the checkpoint's key for each of the tree's tensors that it holds.
std::vector<SavedLayer> layersToSave(const ModuleTree& tree, const Plan& plan, const Resolution& resolution,
                                     const std::map<std::size_t, std::string>& keys)
{
    std::vector<SavedLayer> layers;
    for (const LinearLayer& layer : linearLayersOf(tree, plan.saved)) {
        SavedLayer& saved = layers.emplace_back(SavedLayer{layer.path});
        if (!layer.weight)
            continue;
        const auto key = keys.find(*layer.weight);
        saved.weight = key == keys.end() ? tree.tensors()[*layer.weight].name : key->second;
        if (const Precision precision = resolution.precisionOfTensor(tree, *layer.weight); precision.format())
            saved.format = precision;
    }
    return layers;
}

} // namespace

Plan savedForm(const PlanToWrite& given, const ModuleTree& tree)
{
    Plan plan = given.plan;
    const Resolution resolution = resolve(plan, tree);
    plan.saved = {.ruleCount = plan.rules.size(),
                  .autocast = plan.autocast,
                  .repairs = given.repairs,
                  .noAutocast = plan.noAutocast};
    const auto save = [&](const std::string& name, DType dtype, bool isReached) {
        if (isPlanDType(dtype) && plan.saved.tensors.emplace(name, dtype).second && !isReached)
            plan.saved.asStored.insert(name);
    };
    for (std::size_t index = 0; index < tree.tensors().size(); ++index)
        save(tree.tensors()[index].name, resolution.tensors[index], resolution.reachedTensors[tree.identityOf(index)]);
    std::map<std::size_t, std::string> keys;
    for (const ExportedTensor& tensor : exportedTensors(tree, resolution)) {
        save(tensor.key, tensor.dtype,
             tensor.identity ? resolution.reachedTensors[*tensor.identity] : tensor.dtype != tensor.stored->data.dtype);
        if (tensor.identity && plan.hasFormats())
            keys.emplace(*tensor.identity, tensor.key);
    }
    plan.codes.clear();
    const bool isOutline = tree.checkpoint().hasGraph && !tree.checkpoint().file; // whose limits stay on its server
    if (plan.hasFormats() && !isOutline && !PackingLimits(tree.checkpoint()).any())
        plan.saved.layers =
            resolution.formats.empty() ? given.plan.saved.layers : layersToSave(tree, given.plan, resolution, keys);
    if (tree.checkpoint().hasGraph)
        plan.methods = tree.checkpoint().methods;
    return plan;
}

std::optional<Plan> embeddedPlan(const Checkpoint& checkpoint)
{
    const auto text = checkpoint.metadata.find(kPlanMetadataKey);
    if (text == checkpoint.metadata.end())
        return std::nullopt;
    return Plan::parse(text->second, "The plan in " + checkpoint.path().string());
}

Plan startingPlan(const ModuleTree& tree, std::vector<std::string>& notes)
{
    try {
        if (const Checkpoint& file = tree.checkpoint(); !file.snapshotPlan.empty()) {
            std::vector<std::string> lost; // the rules for the program's other models
            return carriedOver(Plan::parse(file.snapshotPlan, "The plan in " + file.path().string()), tree, lost);
        }
        const std::optional<Plan> plan = tree.checkpoint().hasGraph ? std::nullopt : embeddedPlan(tree.checkpoint());
        if (!plan)
            return {};
        if (resolve(*plan, tree).tensors == resolve({}, tree).tensors)
            return *plan;
        notes.emplace_back("Its dtypes have changed since it was exported, so the plan in it is passed over.");
    } catch (const Error& error) {
        notes.push_back(fmt::format("The plan that it was exported with is passed over. {}", error.what()));
    }
    return {};
}

Plan withoutLocalPaths(Plan plan)
{
    for (std::size_t index = 0; plan.saved.repairs && index < plan.saved.repairs->size(); ++index) {
        std::string& source = (*plan.saved.repairs)[index].source;
        source.erase(0, source.rfind('/') + 1);
    }
    for (const char* key : {"data", "inputs"}) {
        if (plan.calibration && plan.calibration->options.contains(key))
            plan.calibration->options[key] = plan.calibration->label();
    }
    return plan;
}

Plan planToEmbed(const PlanToWrite& given, const ModuleTree& tree)
{
    const Plan& plan = given.plan;
    Plan embedded = savedForm(given, tree);
    std::vector<std::string> ignored;
    const Plan earlier = tree.checkpoint().hasGraph ? Plan() : startingPlan(tree, ignored);
    const auto [own, theirs] =
        std::mismatch(plan.rules.begin(), plan.rules.end(), earlier.rules.begin(), earlier.rules.end());
    if (theirs == earlier.rules.end()) // it goes on from the earlier plan, if there is one
        return embedded;
    embedded.rules.insert(embedded.rules.begin(), earlier.rules.begin(), earlier.rules.end());
    embedded.saved.ruleCount = embedded.rules.size();
    std::erase_if(embedded.saved.asStored,
                  [&](const std::string& name) { return !earlier.saved.asStored.contains(name); });
    embedded.autocast = embedded.saved.autocast = plan.autocast ? plan.autocast : earlier.autocast;
    embedded.noAutocast = embedded.saved.noAutocast = plan.autocast ? plan.noAutocast : earlier.noAutocast;
    embedded.methods = plan.methods.empty() ? earlier.methods : plan.methods;
    embedded.saved.repairs = plan.rules.empty() && !plan.autocast ? earlier.savedRepairs() : std::nullopt;
    return embedded;
}

Metadata exportMetadata(const ModuleTree& tree, const Plan& embedded, const std::vector<ExportedTensor>& tensors)
{
    Metadata metadata = tree.checkpoint().metadata;
    std::erase_if(metadata,
                  [](const auto& entry) { return !isOwnMetadata(entry.first) || entry.first == kFilesMetadataKey; });
    metadata[kPlanMetadataKey] = dumpJson(withoutLocalPaths(embedded).toJson());
    if (const OrderedJson buffers = nonPersistentBuffers(tree); !buffers.empty())
        metadata[kBuffersMetadataKey] = dumpJson(buffers);
    if (!tree.checkpoint().origin.names.empty())
        metadata[kNamesMetadataKey] = dumpJson(keyMapping(tree, tensors));

    std::vector<std::string> kept;
    for (const ExportedTensor& tensor : tensors) {
        if (tensor.stored->isFixed && isPlanDType(tensor.dtype))
            kept.push_back(tensor.key);
    }
    if (!kept.empty())
        metadata[kKeptMetadataKey] = dumpJson(kept);
    return metadata;
}

} // namespace halfwise
