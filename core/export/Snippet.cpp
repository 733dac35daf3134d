#include "core/export/Snippet.h"

#include "SnippetTemplates.h"
#include "core/export/EmbeddedPlan.h"
#include "core/export/ExportedConfig.h"
#include "core/export/ExportedFolder.h"
#include "core/export/FolderContents.h"
#include "core/plan/tree/NameGroups.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>
#include <sstream>

namespace halfwise {
namespace {

using Fields = std::map<std::string, std::string>;

/// Returns a Python string literal, whose escapes are those of JSON.
std::string literal(const std::string& text)
{
    return dumpJson(text);
}

std::string torchDType(DType dtype)
{
    return fmt::format("torch.{}", torchName(dtype));
}

std::string tupleItems(const std::vector<std::string>& texts)
{
    std::string items;
    for (const std::string& text : texts)
        items += literal(text) + ',';
    return items;
}

/// Returns each dtype in Python, or an empty text for one that no plan changes.
std::vector<std::string> spelled(const std::vector<DType>& dtypes)
{
    std::vector<std::string> names(dtypes.size());
    std::ranges::transform(dtypes, names.begin(),
                           [](DType dtype) { return isPlanDType(dtype) ? torchDType(dtype) : std::string(); });
    return names;
}

/// Fills a template: keeps a line that starts with "@part " only for a wanted part, and replaces each $FIELD. A "$"
/// within a field's value stays text, and so does a decorator, which has no space.
std::string filled(std::string_view text, const std::set<std::string>& parts, const Fields& fields)
{
    std::string result;
    std::istringstream lines{std::string(text)};
    for (std::string line; std::getline(lines, line);) {
        if (const std::size_t end = line.find(' '); line.starts_with('@') && end != std::string::npos) {
            if (!parts.contains(line.substr(1, end - 1)))
                continue;
            line.erase(0, end + 1);
        }
        for (std::size_t start = 0; (start = line.find('$', start)) != std::string::npos;) {
            const std::size_t end = line.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_", start + 1);
            const std::string& value = fields.at(line.substr(start + 1, end - start - 1));
            line.replace(start, end - start, value);
            start += value.size();
        }
        result += line + '\n';
    }
    return result;
}

/// Returns the rows of a Python table of (pattern, value): one for the root, and then, outermost first, one for each
/// group of modules or tensors whose value is not that of the module above them. An empty value gets no row.
std::string patternRows(const ModuleTree& tree, const std::vector<std::string>& moduleValues,
                        const std::vector<std::string>& tensorValues = {})
{
    std::map<std::pair<std::ptrdiff_t, std::string>, std::vector<std::string>> exceptions;
    const auto add = [&](const std::string& name, const std::string& value, std::size_t above) {
        if (!value.empty() && value != moduleValues[above])
            exceptions[{std::count(name.begin(), name.end(), '.'), value}].push_back(name);
    };
    for (std::size_t index = 0; index < moduleValues.size(); ++index) {
        if (const Module& module = tree.modules()[index]; module.identity == index)
            add(module.path, moduleValues[index], module.parent);
    }
    for (std::size_t index = 0; index < tensorValues.size(); ++index)
        add(tree.tensors()[index].name, tensorValues[index], tree.ownerOf(index));

    std::string rows = fmt::format("    (\"*\", {}),\n", moduleValues[ModuleTree::kRoot]);
    for (const auto& [group, names] : exceptions) {
        for (const std::string& glob : groupNames(names))
            rows += fmt::format("    ({}, {}),\n", literal(glob), group.second);
    }
    return rows;
}

/// Returns the rows of a Python table of (pattern of modules, kind of repair, operator).
std::string repairRows(const std::vector<PlanRepair>& repairs)
{
    std::map<std::pair<std::string, std::string>, std::vector<std::string>> modules;
    for (const PlanRepair& repair : repairs)
        modules[{repair.kind, repair.op}].push_back(repair.module);
    std::string rows;
    for (const auto& [repair, paths] : modules) {
        for (const std::string& glob : groupNames(paths))
            rows += fmt::format("    ({}, {}, {}),\n", literal(glob), literal(repair.first), literal(repair.second));
    }
    return rows.empty() ? rows : '\n' + rows;
}

std::set<std::string> wantedParts(std::initializer_list<std::pair<const char*, bool>> choices)
{
    std::set<std::string> parts;
    for (const auto& [part, wanted] : choices) {
        if (wanted)
            parts.insert(part);
    }
    return parts;
}

/// Returns the settings that differ from PyTorch's defaults, each after a comma.
std::string keywordArguments(const OptimizerSettings& optimizer)
{
    const OptimizerSettings usual;
    std::string text = optimizer.momentum != 0 ? ", momentum=" + dumpJson(optimizer.momentum) : "";
    if (optimizer.betas != usual.betas)
        text += fmt::format(", betas=({}, {})", dumpJson(optimizer.betas[0]), dumpJson(optimizer.betas[1]));
    if (optimizer.epsilon != usual.epsilon)
        text += ", eps=" + dumpJson(optimizer.epsilon);
    return optimizer.weightDecay ? text + ", weight_decay=" + dumpJson(*optimizer.weightDecay) : text;
}

std::string trainingCode(const Plan& plan, const Resolution& resolution, const OptimizerSettings& optimizer)
{
    const bool anyHalf = std::any_of(resolution.tensors.begin(), resolution.tensors.end(), isHalf);
    const bool isSgd = optimizer.kind == OptimizerKind::Sgd;
    const bool scales = plan.lossScale.kind != LossScale::Kind::None;
    const bool isDynamic = plan.lossScale.kind == LossScale::Kind::Dynamic;
    const bool copies = anyHalf && (plan.masterWeights || (scales && isSgd));
    const bool byHand = scales && anyHalf && !copies;
    const std::string scale = dumpJson(plan.lossScale.value);
    return filled(
        kTrainingSnippet,
        wantedParts({{"copies", copies},
                     {"direct", !copies},
                     {"master", copies && plan.masterWeights},
                     {"reloads", copies && !plan.masterWeights},
                     {"unscaled", !scales},
                     {"scaler", scales && !byHand},
                     {"by_hand", byHand},
                     {"grows", byHand && isDynamic},
                     {"each", optimizer.accumulate == 1},
                     {"gathers", optimizer.accumulate > 1},
                     {"warms", optimizer.warmup > 0},
                     {"counts", optimizer.accumulate > 1 || optimizer.warmup > 0},
                     {"clips", optimizer.clipNorm && !byHand},
                     {"unscales", optimizer.clipNorm && scales && !byHand},
                     {"clips_by_hand", optimizer.clipNorm && byHand}}),
        {{"ENTRY", plan.methods.size() == 1 ? fmt::format("getattr(model, {})", literal(plan.methods[0])) : "model"},
         {"RATE", dumpJson(optimizer.learningRate)},
         {"OPTIMIZER", isSgd ? "SGD" : "AdamW"},
         {"SETTINGS", keywordArguments(optimizer)},
         {"ACCUMULATE", std::to_string(optimizer.accumulate)},
         {"WARMUP", std::to_string(optimizer.warmup)},
         {"CLIP_NORM", dumpJson(optimizer.clipNorm.value_or(0))},
         {"LOSS", optimizer.accumulate > 1 ? "share" : "loss"},
         {"STEP", optimizer.accumulate > 1 ? fmt::format("batches // {}", optimizer.accumulate) : "batches"},
         {"SCALE", scale},
         {"FIXED_SCALE", isDynamic ? "" : scale}});
}

/// Returns whether `Module.half()` or its like, with a cast of the inputs, does all that the plan does.
bool isUniform(const Plan& plan, const Resolution& resolution)
{
    // Module.half() would convert fp8 tensors too.
    const auto fits = [&](DType dtype) {
        return dtype == resolution.modules[ModuleTree::kRoot] ||
               !(isPlanDType(dtype) || familyOf(dtype) == DTypeFamily::Minifloat);
    };
    return resolution.reached[ModuleTree::kRoot] && resolution.inputs.empty() && plan.methods.empty() &&
           !plan.autocast && std::all_of(resolution.modules.begin(), resolution.modules.end(), fits) &&
           std::all_of(resolution.tensors.begin(), resolution.tensors.end(), fits);
}

std::string planCode(const ModuleTree& tree, const Plan& plan, const std::vector<PlanRepair>& repairs,
                     const Resolution& resolution)
{
    if (repairs.empty() && isUniform(plan, resolution)) {
        const DType dtype = resolution.dtypeOf(ModuleTree::kRoot);
        return filled(kUniformSnippet, {}, {{"DTYPE", torchDType(dtype)}, {"CAST", std::string(castMethod(dtype))}});
    }

    std::vector<std::string> reached(resolution.reached.size());
    std::transform(resolution.reached.begin(), resolution.reached.end(), reached.begin(),
                   [](bool isReached) { return isReached ? "True" : "False"; });
    std::string inputs;
    for (const auto& [name, dtype] : resolution.inputs)
        inputs += fmt::format("{}({}, {})", inputs.empty() ? "" : ", ", literal(literalMatch(name)), torchDType(dtype));

    return fmt::format("# The plan's own tables follow the general code, at \"DTYPES\".\n{}{}", kRuntime,
                       filled(kSnippet, {},
                              {{"DTYPES", patternRows(tree, spelled(resolution.modules), spelled(resolution.tensors))},
                               {"REACHED", patternRows(tree, reached)},
                               {"INPUTS", inputs},
                               {"REPAIRS", repairRows(repairs)},
                               {"AUTOCAST", plan.autocast ? torchDType(*plan.autocast) : "None"},
                               {"NO_AUTOCAST", tupleItems(plan.noAutocast)},
                               {"METHODS", tupleItems(plan.methods)}}));
}

/// Returns the dtype in which a source's model is built: that of its weights, or one that holds them all.
DType dtypeToBuildIn(const ModuleTree& tree)
{
    std::set<DType> dtypes;
    for (const StoredTensor& tensor : tree.tensors()) {
        if (tensor.persistent && tensor.isConvertible())
            dtypes.insert(tensor.data.dtype);
    }
    return dtypes.size() == 1 ? *dtypes.begin() : dtypes.contains(DType::Fp64) ? DType::Fp64 : DType::Fp32;
}

std::string withFirstLine(std::string_view rest)
{
    return fmt::format("# A plan from Halfwise ({}), in plain PyTorch. Use it as: model = apply_plan(model)\n{}",
                       checksumOf(asBytes(rest)), rest);
}

} // namespace

std::string folderSnippet(const ModuleTree& tree, const PlanToWrite& given, bool runsOwnCode)
{
    // Rules, where a .py export has patterns: a bare checkpoint does not show the model's ties or all of its modules.
    const Plan plan = planToEmbed(given, tree);
    std::string rules;
    for (const Rule& rule : plan.rules) {
        if (const std::optional<DType> dtype = rule.precision.dtype())
            rules += fmt::format("    ({}, {}),\n", literal(rule.match), torchDType(*dtype));
    }
    const auto& repairs = plan.saved.repairs;
    return fmt::format(
        "# This folder's plan from Halfwise, which from_pretrained(folder, trust_remote_code=True) applies.\n"
        "# The plan and its loader follow the general code, at \"RULES\".\n{}{}",
        kRuntime,
        filled(kFolderSnippet, {},
               {{"RULES", rules},
                {"STORED", patternRows(tree, spelled(resolve({}, tree).modules))},
                {"BUILT_IN", torchDType(dtypeToBuildIn(tree))},
                {"AUTOCAST", plan.autocast ? torchDType(*plan.autocast) : "None"},
                {"NO_AUTOCAST", tupleItems(plan.noAutocast)},
                {"REPAIRS", repairs ? '[' + repairRows(*repairs) + ']' : "None"},
                {"CLASS", literal(architectureOf(modelConfigOf(tree.checkpoint())))},
                {"RUNS_OWN_CODE", runsOwnCode ? "True" : "False"},
                {"MODULE", kPlanCodeModule}}));
}

bool isUneditedSnippet(std::string_view text)
{
    return text == withFirstLine(text.substr(text.find('\n') + 1));
}

std::string pythonSnippet(const ModuleTree& tree, const PlanToWrite& given, std::optional<OptimizerSettings> optimizer)
{
    Plan plan = given.plan;
    if (tree.checkpoint().hasGraph)
        plan.methods = tree.checkpoint().methods;
    const Resolution resolution = resolve(plan, tree);
    if (!resolution.formats.empty())
        throw badInput("A plan as Python holds dtypes alone. Export low-bit formats as a folder, or save the plan and "
                       "give it to halfwise.apply.");
    const bool trains = optimizer || plan.autocast || plan.masterWeights || plan.lossScale != LossScale();
    return withFirstLine(fmt::format(
        "{}{}{}{}",
        trains ? "# Or, to train: step = make_training_step(model, loss_function); step(inputs, target)\n" : "",
        given.repairs ? "" : "# No run has checked whether PyTorch accepts every call under this plan.\n",
        planCode(tree, plan, given.repairs.value_or(std::vector<PlanRepair>()), resolution),
        trains ? trainingCode(plan, resolution, optimizer.value_or(OptimizerSettings())) : ""));
}

} // namespace halfwise
