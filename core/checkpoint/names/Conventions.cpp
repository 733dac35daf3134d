#include "core/checkpoint/names/Conventions.h"

#include "core/base/Error.h"
#include "core/base/Text.h"
#include "core/checkpoint/names/NameWords.h"

#include <algorithm>
#include <array>
#include <unordered_set>
#include <utility>

namespace halfwise {
namespace {

/// Returns whether a tensor is a quantised weight. Masks, indices and counters are integers too, and are not.
bool isQuantisedWeight(const StoredTensor& tensor)
{
    const DType dtype = tensor.data.dtype;
    const std::string_view name = lastPart(tensor.name);
    if (familyOf(dtype) == DTypeFamily::Minifloat)
        return true;
    if (familyOf(dtype) != DTypeFamily::Integer || bitWidth(dtype) == 64)
        return false;
    return (tensor.data.shape.size() >= 2 || mentions(name, {"weight", "kernel"})) &&
           !hasWord(name, {"mask", "bias", "index", "indices", "idx", "ids"});
}

bool isNamedAsScale(std::string_view name)
{
    return mentions(name, {"scale", "zero", "absmax", "amax", "quant", "codebook"}) ||
           hasWord(name, {"scb", "biases", "offset", "shift", "zp", "min", "max"});
}

/// Returns whether a part of a name marks an optimiser. `next`, the part after it, tells "opt" from the language model
/// OPT.
bool isNamedAsOptimizer(std::string_view part, std::string_view next)
{
    if (part == "param_groups" || isNamedAsOptimizerSlot(part))
        return true;
    if (!mentions(part, {"opt", "adam"}))
        return false;
    return mentions(part, {"optimizer", "optimiser"}) ||
           hasWord(part, {"optim", "optims", "optimg", "optimd", "adam", "adamw"}) ||
           (hasWord(part, {"opt", "opts", "optg", "optd"}) &&
            (mentions(part, {"state"}) || isNumber(next) ||
             hasWord(next, {"state", "m", "v", "mu", "nu", "momentum"})));
}

bool liesInOptimizer(std::string_view module)
{
    for (std::string_view next; !module.empty(); next = lastPart(module), module = parentPath(module)) {
        if (isNamedAsOptimizer(lastPart(module), next))
            return true;
    }
    return false;
}

/// For each tensor, whether it is an optimiser's.
std::vector<bool> findOptimizerTensors(const std::vector<StoredTensor>& tensors)
{
    std::unordered_set<std::string_view> entries; // the state for one parameter, such as "state.0"
    for (const StoredTensor& tensor : tensors) {
        const std::string_view module = parentPath(tensor.name);
        const std::string_view own = lastPart(tensor.name);
        const bool isNumbered = isNumber(lastPart(module)) && lastPart(parentPath(module)) == "state";
        if (isNamedAsOptimizerSlot(own) || (isNumbered && hasWord(own, {"step", "sum", "momentum", "state"})))
            entries.insert(module);
    }
    for (const StoredTensor& tensor : tensors) {
        if (!entries.empty() && lastPart(tensor.name) == "weight")
            entries.erase(parentPath(tensor.name));
    }
    std::vector<bool> found;
    std::string_view module;
    bool isOptimizers = false;
    for (const StoredTensor& tensor : tensors) {
        if (std::exchange(module, parentPath(tensor.name)) != parentPath(tensor.name))
            isOptimizers = !module.empty() && (entries.contains(module) || liesInOptimizer(module));
        found.push_back(isOptimizers);
    }
    return found;
}

/// Returns the modules whose subtree has a tensor that is not optimiser state.
std::unordered_set<std::string_view> modulesBesideOptimizers(const std::vector<StoredTensor>& tensors,
                                                             const std::vector<bool>& isOptimizers)
{
    std::unordered_set<std::string_view> modules;
    if (std::count(isOptimizers.begin(), isOptimizers.end(), true) == 0)
        return modules;
    for (std::size_t index = 0; index < tensors.size(); ++index) {
        std::string_view path = parentPath(tensors[index].name);
        while (!isOptimizers[index] && modules.insert(path).second)
            path = parentPath(path);
    }
    return modules;
}

/// The outermost module around an optimiser's tensor that holds nothing else.
std::optional<WeightSet> optimizerAround(std::string_view name, const std::unordered_set<std::string_view>& others)
{
    for (std::size_t end = 0; (end = name.find('.', end + 1)) != std::string_view::npos;) {
        if (!others.contains(name.substr(0, end)))
            return WeightSet{std::string(name.substr(0, end)), WeightSet::Kind::Optimizer};
    }
    return std::nullopt;
}

std::optional<WeightSet> setAround(std::string_view name)
{
    using Kind = WeightSet::Kind;
    const std::size_t firstEnd = name.find('.');
    if (firstEnd == std::string_view::npos)
        return std::nullopt;
    const std::string_view first = name.substr(0, firstEnd);
    const auto isAverage = [](std::string_view part) { return hasWord(part, {"ema", "swa", "averaged", "shadow"}); };
    if (isAverage(first))
        return WeightSet{std::string(first), Kind::Average};
    if (!mentions(first, {"state_dict", "model"}) &&
        !hasWord(first, {"net", "network", "module", "weights", "params", "layers", "student", "teacher", "generator",
                         "discriminator"}))
        return std::nullopt;
    // Lightning keeps the average among the module's own weights.
    const std::size_t secondEnd = name.find('.', firstEnd + 1);
    if (first == "state_dict" && secondEnd != std::string_view::npos && isAverage(name.substr(0, secondEnd)))
        return WeightSet{std::string(name.substr(0, secondEnd)), Kind::Average};
    return WeightSet{std::string(first), Kind::Model};
}

} // namespace

void fixQuantisationScales(std::vector<StoredTensor>& tensors)
{
    std::unordered_set<std::string_view> withScales; // modules, and weights that have their scales beneath them
    std::unordered_set<std::string_view> whole;
    std::unordered_set<std::string_view> parents;
    for (const StoredTensor& tensor : tensors) {
        const std::string_view module = parentPath(tensor.name);
        if (lastPart(tensor.name) == "zero_point")
            withScales.insert(module);
        if (lastPart(module) == "quant_state") { // bitsandbytes may pack its weight into any dtype
            withScales.insert(parentPath(module));
            whole.insert(parentPath(module));
        }
        if (!isQuantisedWeight(tensor))
            continue;
        withScales.insert({module, tensor.name});
        if (lastPart(module) == "weight") // the parts of a weight lie one level below their module
            withScales.insert(parentPath(module));
        parents.insert(parentPath(module));
        // PyTorch's own quantised modules insist on an fp32 bias, and Keras numbers a layer's variables.
        if (tensor.isFixed || (isNumber(lastPart(tensor.name)) && lastPart(module) == "vars"))
            whole.insert(module);
    }
    if (withScales.empty())
        return;

    std::unordered_set<std::string_view> withPlainWeight;
    for (const StoredTensor& tensor : tensors) {
        if (lastPart(tensor.name) == "weight" && isPlanDType(tensor.data.dtype))
            withPlainWeight.insert(parentPath(tensor.name));
    }
    for (StoredTensor& tensor : tensors) {
        const std::string_view module = parentPath(tensor.name);
        const std::string_view name = lastPart(tensor.name);
        // The scales of a quantised attention cache lie beside the projections, and not in them.
        const bool scalesCache =
            parents.contains(module) && name.ends_with("_scale") && hasWord(name, {"q", "k", "v", "kv"});
        // Each quantiser has names of its own, so in a layer with no other weight only the bias is safe to change.
        const bool isPart = !module.empty() && !withPlainWeight.contains(module) && !name.ends_with("bias");
        tensor.isFixed = tensor.isFixed || whole.contains(module) || whole.contains(tensor.name) || scalesCache ||
                         (withScales.contains(module) && (isPart || isNamedAsScale(name)));
    }
    for (const StoredTensor& tensor : tensors) {
        if (tensor.tiedTo && tensor.isFixed)
            tensors[*tensor.tiedTo].isFixed = true;
    }
    for (StoredTensor& tensor : tensors)
        tensor.isFixed = tensor.isFixed || (tensor.tiedTo && tensors[*tensor.tiedTo].isFixed);
}

bool isNamedAsOptimizerSlot(std::string_view part)
{
    constexpr std::array<std::string_view, 7> kSlots{"exp_avg",         "exp_inf",   "square_avg", "acc_delta",
                                                     "momentum_buffer", "optimizer", "optimiser"};
    return std::any_of(kSlots.begin(), kSlots.end(), [&](auto slot) { return part.find(slot) != part.npos; });
}

std::vector<WeightSet> findWeightSets(const std::vector<StoredTensor>& tensors)
{
    const std::vector<bool> isOptimizers = findOptimizerTensors(tensors);
    const std::unordered_set<std::string_view> others = modulesBesideOptimizers(tensors, isOptimizers);
    std::vector<WeightSet> sets;
    std::unordered_set<std::string> paths;
    std::string_view judged; // the first two parts of a name, which are all that counts for a model or an average
    for (std::size_t index = 0; index < tensors.size(); ++index) {
        const std::string_view name = tensors[index].name;
        const std::string_view start = name.substr(0, name.find('.', name.find('.') + 1) + 1);
        if (!isOptimizers[index] && std::exchange(judged, start) == start && !start.empty())
            continue;
        const std::optional<WeightSet> set = isOptimizers[index] ? optimizerAround(name, others) : setAround(name);
        if (set && paths.insert(set->path).second)
            sets.push_back(*set);
    }
    constexpr std::size_t kMostSets = 100; // beyond that, the names only happen to look like those of models
    if (sets.size() > kMostSets)
        std::erase_if(sets, [](const WeightSet& set) { return set.kind != WeightSet::Kind::Optimizer; });
    // "text_model" and "vision_model" are parts of one model.
    if (std::all_of(sets.begin(), sets.end(), [](const WeightSet& set) { return set.kind == WeightSet::Kind::Model; }))
        sets.clear();
    return sets;
}

void checkForPlaceholders(Checkpoint& checkpoint)
{
    std::vector<std::string> empty;
    std::size_t matrices = 0;
    for (const StoredTensor& tensor : checkpoint.tensors) {
        if (!isPlanDType(tensor.data.dtype) || lastPart(tensor.name).find("weight") == std::string_view::npos)
            continue;
        if (tensor.data.shape == std::vector<std::int64_t>{0})
            empty.push_back(tensor.name);
        matrices += tensor.data.shape.size() >= 2 ? 1 : 0;
    }
    if (empty.empty())
        return;
    constexpr std::string_view kAdvice = "Gather the weights with DeepSpeed's zero_to_fp32.py, or save with "
                                         "stage3_gather_16bit_weights_on_model_save.";
    // ZeRO-3 keeps small parameters whole.
    if (empty.size() >= matrices)
        throw badInput("{} holds empty weights ({}), as a DeepSpeed ZeRO-3 save does, whose values lie in each rank's "
                       "optimiser file. {}",
                       checkpoint.path().string(), listing(empty, 3), kAdvice);
    checkpoint.notes.push_back(
        fmt::format("Some weights are empty: {}. If DeepSpeed's ZeRO-3 saved them, they are missing. {}",
                    listing(empty, 3), kAdvice));
}

} // namespace halfwise
