#include "core/export/Snippet.h"

#include "SnippetTemplates.h"
#include "core/base/JsonFields.h"
#include "core/export/ExportedFolder.h"
#include "core/plan/NameGroups.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <sstream>

namespace halfwise {
namespace {

using Fields = std::map<std::string, std::string>;

/// JSON's spelling of a string is Python's too.
std::string literal(const std::string& text)
{
    return dumpJson(text);
}

std::string torchDType(DType dtype)
{
    return fmt::format("torch.{}", torchName(dtype));
}

std::string patternList(const std::vector<std::string>& names)
{
    std::vector<std::string> globs = groupNames(names);
    std::transform(globs.begin(), globs.end(), globs.begin(), literal);
    return fmt::format("{}", fmt::join(globs, ", "));
}

/// Keeps a line that starts with "@part " only for a wanted part, and replaces each $FIELD. No value is read again.
std::string filled(std::string_view text, const std::set<std::string>& parts, const Fields& fields)
{
    std::string result;
    std::istringstream lines{std::string(text)};
    for (std::string line; std::getline(lines, line);) {
        if (line.starts_with('@')) {
            const std::size_t end = std::min(line.find(' '), line.size());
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

/// One line for each group of modules or tensors whose dtype is not that of the module above them, outermost first.
std::vector<std::string> dtypeEntries(const ModuleTree& tree, const Resolution& resolution)
{
    std::map<std::pair<std::ptrdiff_t, DType>, std::vector<std::string>> exceptions;
    const auto add = [&](const std::string& name, DType dtype, std::size_t above) {
        if (isPlanDType(dtype) && dtype != resolution.dtypeOf(above))
            exceptions[{std::count(name.begin(), name.end(), '.'), dtype}].push_back(name);
    };
    for (std::size_t index = 0; index < tree.modules().size(); ++index) {
        if (const Module& module = tree.modules()[index]; module.identity == index)
            add(module.path, resolution.dtypeOf(index), module.parent);
    }
    for (std::size_t index = 0; index < tree.tensors().size(); ++index)
        add(tree.tensors()[index].name, resolution.tensors[index], tree.ownerOf(index));

    const auto entry = [](const std::string& glob, DType dtype) {
        return fmt::format("    ({}, {}),\n", literal(glob), torchDType(dtype));
    };
    std::vector<std::string> entries{entry("*", resolution.dtypeOf(ModuleTree::kRoot))};
    for (const auto& [group, names] : exceptions) {
        for (const std::string& glob : groupNames(names))
            entries.push_back(entry(glob, group.second));
    }
    return entries;
}

/// The modules that get no casts although their dtype is not their caller's, since no rule reaches either.
std::vector<std::string> calledAsStored(const ModuleTree& tree, const Resolution& resolution)
{
    std::vector<std::string> paths;
    for (std::size_t index = 0; index < tree.modules().size(); ++index) {
        const std::size_t parent = tree.modules()[index].parent;
        if (!resolution.reached[index] && !resolution.reached[parent] &&
            (index == ModuleTree::kRoot || resolution.dtypeOf(index) != resolution.dtypeOf(parent)))
            paths.push_back(tree.modules()[index].path);
    }
    return paths;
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

std::string trainingCode(const Plan& plan, const Resolution& resolution, const SnippetOptimizer& optimizer)
{
    const bool anyHalf = std::any_of(resolution.tensors.begin(), resolution.tensors.end(), isHalf);
    const bool scales = plan.lossScale.kind != LossScale::Kind::None;
    const bool isDynamic = plan.lossScale.kind == LossScale::Kind::Dynamic;
    const bool copies = anyHalf && (plan.masterWeights || (scales && optimizer.isSgd));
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
                     {"grows", byHand && isDynamic}}),
        {{"ENTRY", plan.methods.size() == 1 ? fmt::format("getattr(model, {})", literal(plan.methods[0])) : "model"},
         {"RATE", dumpJson(optimizer.learningRate)},
         {"OPTIMIZER", optimizer.isSgd ? "SGD" : "AdamW"},
         {"SCALE", scale},
         {"FIXED_SCALE", isDynamic ? "" : scale}});
}

std::string planCode(const ModuleTree& tree, const Plan& plan, const std::vector<PlanRepair>& repairs,
                     const Resolution& resolution)
{
    const std::vector<std::string> entries = dtypeEntries(tree, resolution);
    const std::vector<std::string> stored = calledAsStored(tree, resolution);
    std::vector<std::string> repaired;
    for (const PlanRepair& repair : repairs)
        repaired.push_back(repair.module);
    std::vector<std::string> inputs;
    for (const auto& [name, dtype] : resolution.inputs)
        inputs.push_back(literal(name) + ": " + torchDType(dtype));

    std::vector<std::string> methods;
    std::transform(plan.methods.begin(), plan.methods.end(), std::back_inserter(methods), literal);
    const std::set<std::string> parts = wantedParts({{"stored", !stored.empty()},
                                                     {"repairs", !repaired.empty()},
                                                     {"inputs", !inputs.empty()},
                                                     {"method", !methods.empty()},
                                                     {"autocast", plan.autocast.has_value()}});

    // Module.half() and its kin would convert fp8 tensors too.
    const auto isOtherFloat = [](DType dtype) { return familyOf(dtype) == DTypeFamily::Minifloat; };
    if (parts.empty() && entries.size() == 1 &&
        std::none_of(resolution.tensors.begin(), resolution.tensors.end(), isOtherFloat)) {
        return filled(kUniformSnippet, {}, {{"CAST", std::string(castMethod(resolution.dtypeOf(ModuleTree::kRoot)))}});
    }
    return filled(kSnippet, parts,
                  {{"DTYPES", fmt::format("{}", fmt::join(entries, ""))},
                   {"INPUTS", fmt::format("{}", fmt::join(inputs, ", "))},
                   {"STORED", patternList(stored)},
                   {"REPAIRED", patternList(repaired)},
                   {"AUTOCAST", torchDType(plan.autocast.value_or(DType::Fp16))},
                   {"OR_ALL", resolution.reached[ModuleTree::kRoot] ? "dtype" : "None"},
                   {"METHOD", methods.empty() ? literal("forward") : methods[0]},
                   {"METHODS", fmt::format("{}", fmt::join(methods, ", "))},
                   {"IS_ROOT", methods.empty() ? "module is model" : "False"},
                   {"AND_CASTS", stored.empty() ? "" : " and module.plan_casts"}});
}

std::string withFirstLine(std::string_view rest)
{
    return fmt::format("# A plan from Halfwise ({}), in plain PyTorch. Use it as: model = apply_plan(model)\n{}",
                       checksumOf(asBytes(rest)), rest);
}

} // namespace

bool isUneditedSnippet(std::string_view text)
{
    return text == withFirstLine(text.substr(text.find('\n') + 1));
}

std::string pythonSnippet(const ModuleTree& tree, const PlanToWrite& given, std::optional<SnippetOptimizer> optimizer)
{
    Plan plan = given.plan;
    if (tree.checkpoint().hasGraph)
        plan.methods = tree.checkpoint().methods;
    const Resolution resolution = resolve(plan, tree);
    const bool trains = optimizer || plan.autocast || plan.masterWeights || plan.lossScale != LossScale();
    return withFirstLine(fmt::format(
        "{}{}{}{}",
        trains ? "# Or, to train: step = make_training_step(model, loss_function); step(inputs, target)\n" : "",
        given.repairs ? "" : "# No run has checked whether PyTorch accepts every call under it.\n",
        planCode(tree, plan, given.repairs.value_or(std::vector<PlanRepair>()), resolution),
        trains ? trainingCode(plan, resolution, optimizer.value_or(SnippetOptimizer())) : ""));
}

} // namespace halfwise
