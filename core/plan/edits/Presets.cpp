#include "core/plan/edits/Presets.h"

#include "core/base/Error.h"
#include "core/base/Text.h"
#include "core/plan/tree/Blocks.h"

#include <algorithm>

namespace halfwise {
namespace {

/// Returns for each module whether its subtree owns a floating-point tensor with two axes longer than 1.
std::vector<bool> holdersOfMatrices(const ModuleTree& tree)
{
    std::vector<bool> holds(tree.modules().size());
    for (std::size_t tensor = 0; tensor < tree.tensors().size(); ++tensor) {
        const auto& shape = tree.tensors()[tensor].data.shape;
        if (std::count_if(shape.begin(), shape.end(), [](std::int64_t size) { return size > 1; }) > 1)
            holds[tree.ownerOf(tensor)] = true;
    }
    for (std::size_t module = holds.size(); module-- > 1;)
        holds[tree.modules()[module].parent] = holds[tree.modules()[module].parent] || holds[module];
    return holds;
}

/// Finds normalisation layers by class name, except those with a matrix in their subtree, such as ConvNormAct.
std::vector<std::string> normsByClass(const ModuleTree& tree)
{
    const std::vector<bool> holds = holdersOfMatrices(tree);
    std::map<std::string, bool> isNorm;
    for (std::size_t index = 0; index < holds.size(); ++index) {
        const Module& module = tree.modules()[index];
        if (lowerCase(module.type).find("norm") == std::string::npos)
            continue;
        bool& verdict = isNorm.try_emplace(module.type, true).first->second;
        verdict = verdict && std::none_of(module.children.begin(), module.children.end(),
                                          [&](std::size_t child) { return holds[child]; });
    }
    std::vector<std::string> matches;
    for (const auto& [type, verdict] : isNorm) {
        if (verdict)
            matches.push_back("type:" + literalMatch(type));
    }
    return matches;
}

/// Finds normalisation layers in a file with no classes: leaves that have a scale or running statistics, and no matrix.
std::vector<std::string> normsByShape(const ModuleTree& tree)
{
    const auto isScale = [&](std::size_t index) {
        static constexpr std::array kNames{"weight", "gamma", "gamma:0", "scale", "running_var"};
        const StoredTensor& tensor = tree.tensors()[index];
        return tensor.isConvertible() && tensor.data.shape.size() == 1 &&
               std::find(kNames.begin(), kNames.end(), lastPart(tensor.name)) != kNames.end();
    };
    const std::vector<bool> holds = holdersOfMatrices(tree);
    std::vector<std::size_t> norms;
    for (std::size_t index = 0; index < holds.size(); ++index) {
        const Module& module = tree.modules()[index];
        if (!holds[index] && module.children.empty() &&
            std::any_of(module.tensors.begin(), module.tensors.end(), isScale))
            norms.push_back(index);
    }
    return fewMatches(tree, norms, {});
}

} // namespace

Preset parsePreset(std::string_view text)
{
    const std::string name = lowerCase(trimmed(text));
    if (name == "norms-fp32")
        return Preset::normsInFp32();
    if (const std::optional<LowBitFormat> format = LowBitFormat::named(name))
        return {*format};
    const std::optional<DType> dtype = dtypeFromName(name);
    if (!dtype || !isHalf(*dtype))
        throw badInput("There is no preset '{}'. They are fp16, bf16 and norms-fp32, and low-bit formats such as int8.",
                       text);
    return {*dtype};
}

void applyPreset(Preset preset, const ModuleTree& tree, Plan& plan)
{
    if (preset.whole) {
        plan.assign({"*", *preset.whole});
        return;
    }
    const std::vector<std::string> norms = tree.hasTypes() ? normsByClass(tree) : normsByShape(tree);
    if (norms.empty())
        throw badInput("No norm was found: {}. Move yours by their names.",
                       tree.hasTypes() ? "no module's class has 'norm' in its name"
                                       : "no module has a vector of scales and no matrix");
    plan.assign(norms, DType::Fp32);
}

} // namespace halfwise
