#include "core/checkpoint/Conventions.h"

#include "core/base/Error.h"
#include "core/base/Text.h"

#include <algorithm>
#include <initializer_list>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace halfwise {
namespace {

using Words = std::initializer_list<std::string_view>;

bool mentions(std::string_view name, Words words)
{
    const std::string lowered = lowerCase(name);
    return std::any_of(words.begin(), words.end(), [&](auto word) { return lowered.find(word) != std::string::npos; });
}

/// Whether one of the words stands alone between underscores or other marks, as "ema" does in "model_ema".
bool hasWord(std::string_view name, Words words)
{
    const std::string lowered = lowerCase(name);
    for (std::size_t start = 0; start < lowered.size();) {
        const std::size_t end =
            std::min(lowered.find_first_not_of("abcdefghijklmnopqrstuvwxyz", start), lowered.size());
        if (std::count(words.begin(), words.end(), std::string_view(lowered).substr(start, end - start)) > 0)
            return true;
        start = end + 1;
    }
    return false;
}

bool isNumber(std::string_view text)
{
    return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

/// Masks, indices and counters are integers too.
bool isQuantisedWeight(const StoredTensor& tensor)
{
    const DType dtype = tensor.data.dtype;
    const std::string_view name = lastPart(tensor.name);
    if (dtype >= DType::Fp8E4M3)
        return true;
    if (dtype < DType::Int8 || dtype > DType::UInt32 || dtype == DType::Int64)
        return false;
    return (tensor.data.shape.size() >= 2 || mentions(name, {"weight", "kernel"})) &&
           !hasWord(name, {"mask", "bias", "index", "indices", "idx", "ids"});
}

bool isNamedAsScale(std::string_view name)
{
    return mentions(name, {"scale", "zero", "absmax", "amax", "quant", "codebook"}) ||
           hasWord(name, {"scb", "biases", "offset", "shift", "zp", "min", "max"});
}

bool isNamedAsMoment(std::string_view name)
{
    return lastPart(name).starts_with("exp_avg") || lastPart(name) == "momentum_buffer";
}

std::optional<WeightSet> setAround(std::string_view name)
{
    using Kind = WeightSet::Kind;
    const std::size_t firstEnd = name.find('.');
    if (firstEnd == std::string_view::npos)
        return std::nullopt;
    const std::string_view first = name.substr(0, firstEnd);
    const auto isAverage = [](std::string_view part) { return hasWord(part, {"ema", "swa", "averaged", "shadow"}); };
    const bool isShortened = first == "opt" || first == "opt_state" ||
                             (hasWord(first, {"opt"}) && name.substr(firstEnd).starts_with(".state."));
    if (mentions(first, {"optim"}) || isShortened || name.substr(firstEnd).starts_with(".param_groups.") ||
        isNamedAsMoment(name))
        return WeightSet{std::string(first), Kind::Optimizer};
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

std::vector<WeightSet> findWeightSets(const std::vector<StoredTensor>& tensors)
{
    std::vector<WeightSet> sets;
    std::unordered_map<std::string, std::size_t> places;
    std::string_view judged; // the first two parts of a name, which with its last are all that counts
    for (const StoredTensor& tensor : tensors) {
        const std::string_view start =
            std::string_view(tensor.name).substr(0, tensor.name.find('.', tensor.name.find('.') + 1) + 1);
        if (std::exchange(judged, start) == start && !start.empty() && !isNamedAsMoment(tensor.name))
            continue;
        const std::optional<WeightSet> set = setAround(tensor.name);
        if (!set)
            continue;
        const auto [place, isNew] = places.emplace(set->path, sets.size());
        if (isNew)
            sets.push_back(*set);
        else if (set->kind == WeightSet::Kind::Optimizer)
            sets[place->second].kind = set->kind;
    }
    constexpr std::size_t kMostSets = 100; // beyond that, the names only happen to look like those of sets
    // "text_model" and "vision_model" are parts of one model.
    if (sets.size() > kMostSets ||
        std::all_of(sets.begin(), sets.end(), [](const WeightSet& set) { return set.kind == WeightSet::Kind::Model; }))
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
    constexpr std::string_view kCure = "Gather the weights with DeepSpeed's zero_to_fp32.py, or save with "
                                       "stage3_gather_16bit_weights_on_model_save.";
    // ZeRO-3 keeps small parameters whole.
    if (empty.size() >= matrices)
        throw badInput("{} holds empty weights ({}), as a DeepSpeed ZeRO-3 save does, whose values lie in each rank's "
                       "optimiser file. {}",
                       checkpoint.path().string(), listing(empty, 3), kCure);
    checkpoint.notes.push_back(
        fmt::format("Some weights are empty: {}. If DeepSpeed's ZeRO-3 saved them, they are missing. {}",
                    listing(empty, 3), kCure));
}

} // namespace halfwise
