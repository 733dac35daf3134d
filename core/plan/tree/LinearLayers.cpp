#include "core/plan/tree/LinearLayers.h"

#include "core/base/Error.h"
#include "core/base/Text.h"

#include <algorithm>
#include <numeric>

namespace halfwise {
namespace {

bool isMatrix(const ModuleTree& tree, std::size_t tensor)
{
    return tree.isConvertible(tensor) && tree.tensors()[tensor].data.shape.size() == 2 && tree.countOf(tensor) > 0;
}

/// Whether another module has the same tensor. A packed weight cannot be tied.
bool isSharedBetweenModules(const ModuleTree& tree, std::size_t tensor)
{
    const auto ownerOf = [&](std::size_t name) { return tree.modules()[tree.ownerOf(name)].identity; };
    return std::ranges::any_of(tree.namesOf(tensor),
                               [&](std::size_t name) { return ownerOf(name) != ownerOf(tensor); });
}

std::uint64_t widthIn(const ModuleTree& tree, std::size_t weight)
{
    return static_cast<std::uint64_t>(tree.tensors()[weight].data.shape[1]);
}

/// Throws for a weight that a format does not fit, with the group sizes that fit all weights in that format.
[[noreturn]] void refuseWidth(const ModuleTree& tree, const std::map<std::size_t, LowBitFormat>& formats,
                              std::size_t misfit)
{
    const LowBitFormat& format = formats.at(misfit);
    std::uint64_t common = 0;
    for (const auto& [weight, own] : formats)
        common = own == format ? std::gcd(common, widthIn(tree, weight)) : common;
    LowBitFormat other = format;
    std::vector<std::string> sizes;
    for (std::uint32_t size = 128; format.scaling == LowBitFormat::Scaling::Group && size >= 8; size /= 2) {
        if (common % size != 0)
            continue;
        other.group = sizes.empty() ? size : other.group;
        sizes.push_back(std::to_string(size));
    }
    if (sizes.empty()) {
        const bool isInteger = format.element == LowBitFormat::Element::Integer || format.bits < 8;
        other = {format.bits, isInteger ? LowBitFormat::Element::Integer : format.element};
    }
    throw badInput("{} is {} wide, which {} cannot split into groups of {}. {}, as in {}.",
                   moduleLabel(parentPath(tree.tensors()[misfit].name)), widthIn(tree, misfit), format.name(),
                   format.group,
                   sizes.empty() ? "A scale for each row fits any width"
                                 : fmt::format("Groups of {} fit all layers in that format", listing(sizes, 5)),
                   other.name());
}

} // namespace

std::vector<LinearLayer> linearLayersOf(const ModuleTree& tree, const SavedResolution& saved)
{
    const auto reachable = [&](const std::string& name) -> std::optional<std::size_t> {
        const std::optional<std::size_t> weight = tree.findTensor(name);
        const bool canReach = weight && isMatrix(tree, *weight) && !isSharedBetweenModules(tree, *weight);
        return canReach ? std::optional(tree.identityOf(*weight)) : std::nullopt;
    };
    std::vector<LinearLayer> layers;
    for (std::size_t index = 0; tree.hasTypes() && index < tree.modules().size(); ++index) {
        if (const Module& module = tree.modules()[index]; module.isLinear && module.identity == index)
            layers.push_back({module.path, reachable(module.path.empty() ? "weight" : module.path + ".weight")});
    }
    for (std::size_t index = 0; !tree.hasTypes() && index < saved.layers.size(); ++index) {
        const SavedLayer& layer = saved.layers[index];
        const std::string name = tree.findTensor(layer.weight) ? layer.weight : layer.module + ".weight";
        layers.push_back({layer.module, layer.weight.empty() ? std::nullopt : reachable(name)});
    }
    return layers;
}

std::vector<std::vector<std::size_t>> joinedWeights(const ModuleTree& tree, const std::vector<std::size_t>& weights)
{
    // A server's rule about the names of layers, whatever the architecture.
    static const std::map<std::string_view, std::string_view> joinedNames{
        {"q_proj", "qkv"}, {"k_proj", "qkv"}, {"v_proj", "qkv"}, {"gate_proj", "gate_up"}, {"up_proj", "gate_up"}};
    std::map<std::pair<std::string_view, std::string_view>, std::size_t> places;
    std::vector<std::vector<std::size_t>> groups;
    for (const std::size_t weight : weights) {
        const std::string_view layer = parentPath(tree.tensors()[weight].name);
        const auto joined = joinedNames.find(lastPart(layer));
        const std::size_t place =
            joined == joinedNames.end()
                ? groups.size()
                : places.try_emplace({parentPath(layer), joined->second}, groups.size()).first->second;
        groups.resize(std::max(groups.size(), place + 1));
        groups[place].push_back(weight);
    }
    return groups;
}

Quantisations quantisationsOf(const ModuleTree& tree, const std::map<std::size_t, LowBitFormat>& formats,
                              const std::vector<DType>& dtypes, const Plan& plan)
{
    Quantisations result;
    std::vector<std::size_t> withGlobalScale;
    for (const auto& [weight, format] : formats) {
        if (!format.fits(widthIn(tree, weight)))
            refuseWidth(tree, formats, weight);
        Quantisation& quantisation = result[weight] = {format, dtypes[weight], {}, plan.rounding == Rounding::Gptq};
        if (const auto codes = plan.codes.find(tree.tensors()[weight].name);
            quantisation.isCalibrated && codes != plan.codes.end())
            quantisation.codesFile = codes->second;
        if (format.scaling == LowBitFormat::Scaling::Nv)
            withGlobalScale.push_back(weight);
    }
    for (const std::vector<std::size_t>& group : joinedWeights(tree, withGlobalScale)) {
        for (const std::size_t weight : group) {
            for (const std::size_t sibling : group)
                result[weight].siblings.emplace_back(&tree.tensors()[sibling], dtypes[sibling]);
        }
    }
    return result;
}

void refuseFormatRule(const Rule& rule, const std::vector<std::size_t>& tensors, const ModuleTree& tree)
{
    const std::string text = fmt::format("'{}={}'", rule.match, rule.precision.name());
    if (std::ranges::any_of(tree.tensors(), [](const StoredTensor& tensor) { return tensor.encoding != nullptr; }))
        throw badInput("The checkpoint is quantised already, so {} cannot apply. Start from its original.", text);
    if (!tree.hasTypes())
        throw badInput("{} is for linear layers, and a bare checkpoint does not say which those are. Name the model's "
                       "folder, its id or its source, or use a plan that was saved from one of those.",
                       text);
    std::set<std::string> classes;
    std::string tied;
    for (const std::size_t tensor : tensors) {
        for (const std::size_t name : tree.namesOf(tensor)) {
            const Module& owner = tree.modules()[tree.ownerOf(name)];
            if (tree.tensors()[name].data.shape.size() < 2)
                continue;
            if (!owner.isLinear)
                classes.insert(owner.type);
            else if (tree.isTied(name))
                tied =
                    fmt::format(" The weight of {} is tied, and a packed weight cannot be.", moduleLabel(owner.path));
        }
    }
    throw badInput(
        "{} reaches no linear layer{}. A format is only for the weight of a torch.nn.Linear, since "
        "transformers would not load any other from its packed form.{}",
        text,
        classes.empty() ? "" : fmt::format(", but the weights of {}", listing({classes.begin(), classes.end()}, 4)),
        tied);
}

} // namespace halfwise
