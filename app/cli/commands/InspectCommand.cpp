#include "app/cli/Commands.h"
#include "app/cli/Terminal.h"
#include "core/base/Text.h"
#include "core/checkpoint/WeightProfile.h"
#include "core/checkpoint/encoded/Encoded.h"
#include "core/graph/Graph.h"
#include "core/plan/edits/Edit.h"

#include "core/base/JsonFields.h"
#include "core/plan/Totals.h"
#include "core/report/record/Record.h"
#include <fmt/format.h>

namespace halfwise {
namespace {

/// The statistics of each tensor, which are absent for a tensor whose dtype no plan can change.
using Profiles = std::vector<std::optional<WeightProfile>>;

Profiles scanTensors(const Checkpoint& checkpoint)
{
    const ProgressLine line;
    Profiles all(checkpoint.tensors.size());
    profileWeights(checkpoint, line.progress(),
                   [&](std::size_t tensor, const WeightProfile& profile) { all[tensor] = profile; });
    return all;
}

OrderedJson profileToJson(const std::optional<WeightProfile>& profile)
{
    if (!profile)
        return nullptr;
    const auto ifAny = [&](double value) { return profile->finite() > 0 ? OrderedJson(value) : OrderedJson(); };
    OrderedJson json{{"min", ifAny(profile->min)},
                     {"max", ifAny(profile->max)},
                     {"inf", profile->infinities},
                     {"nan", profile->nans},
                     {"zeros", profile->zeros}};
    for (const DType dtype : {DType::Fp16, DType::Bf16, DType::Fp32}) {
        const CastEffect& effect = profile->in(dtype);
        json[std::string(dtypeName(dtype))] = {{"overflow", effect.overflow},
                                               {"underflow", effect.flushed},
                                               {"subnormal", effect.subnormal},
                                               {"error", profile->errorIn(dtype)}};
    }
    json["exponents"] = {{"first", profile->exponents.first}, {"counts", profile->exponents.counts}};
    return json;
}

std::optional<Plan> planInside(const ModuleTree& tree, std::vector<std::string>& notes)
{
    if (!tree.checkpoint().hasGraph) {
        const Plan plan = startingPlan(tree, notes);
        return plan == Plan() ? std::nullopt : std::optional(plan);
    }
    try {
        return embeddedPlan(tree.checkpoint());
    } catch (const Error& error) {
        notes.emplace_back(error.what());
        return std::nullopt;
    }
}

/// What both forms of the listing say beside the tensors.
struct Remarks {
    std::vector<std::string> notes;
    std::optional<Plan> plan;
    std::optional<std::string> obstacle;

    explicit Remarks(const ModuleTree& tree)
        : notes(tree.checkpoint().notes), plan(planInside(tree, notes)), obstacle(whyGraphCannotRun(tree.checkpoint()))
    {
        if (obstacle)
            notes.push_back(*obstacle);
        if (Record::isRecord(tree.checkpoint()))
            notes.emplace_back("This is the record of a run. 'halfwise report' prints it, and the window plots it.");
    }
};

/// Returns the plan's JSON without the dtype of each tensor, which the listing already has.
OrderedJson planToJson(const std::optional<Plan>& plan)
{
    OrderedJson json = plan ? plan->toJson() : OrderedJson();
    if (plan)
        json.erase("resolved");
    return json;
}

void printJson(const ModuleTree& tree, const std::vector<Totals>& totals, const Profiles& statistics)
{
    const Checkpoint& checkpoint = tree.checkpoint();
    const auto [notes, plan, obstacle] = Remarks(tree);
    OrderedJson json{{"format", checkpoint.format->name},
                     {"bytes", checkpoint.byteCount()},
                     {"runnable", checkpoint.hasGraph && !obstacle},
                     {"shards", OrderedJson::array()},
                     {"sets", OrderedJson::array()},
                     {"other_content", checkpoint.otherContent},
                     {"plan", planToJson(plan)},
                     {"notes", notes}};
    for (const Shard& shard : checkpoint.shards)
        json["shards"].push_back(shard.file->path().filename().string());
    for (const WeightSet& set : checkpoint.sets)
        json["sets"].push_back(
            {{"path", set.path}, {"kind", set.key()}, {"bytes", totals[*tree.findModule(set.path)].allBytes()}});

    // The long lists are printed an entry at a time, since all of them as JSON values would take a gigabyte.
    const std::string head = dumpJson(json, 2);
    fmt::print("{},\n  \"tensors\": [", head.substr(0, head.rfind('\n')));
    const auto printEntry = [](std::size_t index, const OrderedJson& entry) {
        fmt::print("{}\n    {}", index > 0 ? "," : "", dumpJson(entry));
    };
    for (std::size_t index = 0; index < tree.tensors().size(); ++index) {
        const StoredTensor& tensor = tree.tensors()[index];
        OrderedJson entry{{"name", tensor.name},
                          {"dtype", tensor.storedAs()},
                          {"shape", tensor.data.shape},
                          {"bytes", tensor.storedBytes()},
                          {"tied_to", tensor.tiedTo ? OrderedJson(tree.tensors()[*tensor.tiedTo].name) : OrderedJson()},
                          {"convertible", tensor.isConvertible()}};
        if (tensor.encoding)
            entry["dequantised"] = isUndecodable(tensor) ? OrderedJson() : OrderedJson(tensor.data.dtype);
        if (!statistics.empty())
            entry["stats"] = profileToJson(statistics[index]);
        printEntry(index, entry);
    }
    fmt::print("\n  ],\n  \"modules\": [");
    for (std::size_t index = 0; index < tree.modules().size(); ++index) {
        const Module& module = tree.modules()[index];
        printEntry(index, {{"path", module.path},
                           {"type", module.type.empty() ? OrderedJson() : OrderedJson(module.type)},
                           {"values", totals[index].values},
                           {"bytes", totals[index].allBytes()}});
    }
    fmt::print("\n  ]\n}}\n");
}

std::string dtypesIn(const Totals& totals)
{
    constexpr std::size_t kListed = 3;
    std::vector<std::string> names;
    for (const auto& [name, bytes] : totals.shares())
        names.push_back(name);
    return names.size() > kListed ? listing(names, kListed - 1) : fmt::format("{}", fmt::join(names, ", "));
}

std::vector<std::string> statisticsCells(const WeightProfile& profile)
{
    const auto ifAny = [&](double value) { return profile.finite() > 0 ? formatNumber(value) : ""; };
    const auto unlessZero = [](std::uint64_t count) { return count > 0 ? formatCount(count) : ""; };
    return {ifAny(profile.min),
            ifAny(profile.max),
            unlessZero(profile.count - profile.finite()),
            unlessZero(profile.in(DType::Fp16).overflow),
            unlessZero(profile.in(DType::Fp16).flushed),
            ifAny(profile.errorIn(DType::Fp16)),
            ifAny(profile.errorIn(DType::Bf16))};
}

void printSummary(const ModuleTree& tree, const std::vector<Totals>& totals)
{
    const Checkpoint& checkpoint = tree.checkpoint();
    const auto say = [](const std::string& line) { fmt::print("{}\n", printable(line)); };
    fmt::print("\n{}: {}, {}{}\n", checkpoint.format->name, formatCount(tree.tensors().size(), "tensor", "tensors"),
               formatBytes(checkpoint.byteCount()),
               checkpoint.shards.empty() ? "" : " in " + formatCount(checkpoint.shards.size(), "shard", "shards"));
    for (const WeightSet& set : checkpoint.sets)
        say(fmt::format("  {}: {}, {}", set.path, set.label(),
                        formatBytes(totals[*tree.findModule(set.path)].allBytes())));
    if (!checkpoint.hasGraph && !checkpoint.otherContent.empty())
        say(fmt::format("It also holds {}.", listing(checkpoint.otherContent, 12)));
    const auto [notes, plan, obstacle] = Remarks(tree);
    if (plan && (!plan->rules.empty() || plan->autocast))
        say("Exported with the plan: " + optionsOf(*plan));
    for (const std::string& note : notes)
        say("Note: " + note);
}

struct TreePrinter {
    const ModuleTree& tree;
    const std::vector<Totals>& totals;
    const Profiles& statistics;
    Table table;

    void addModule(std::size_t index, const std::string& indent)
    {
        const Module& module = tree.modules()[index];
        const bool holdsAny = totals[index].values > 0;
        table.add({indent + moduleLabel(lastPart(module.path)), tree.kindOf(index), dtypesIn(totals[index]),
                   holdsAny ? formatCount(totals[index].values) : "",
                   holdsAny ? formatBytes(totals[index].allBytes()) : ""});
        for (const std::size_t tensor : module.tensors)
            addTensor(tensor, indent + "  ");
        for (const std::size_t child : module.children)
            addModule(child, indent + "  ");
    }

    void addTensor(std::size_t index, const std::string& indent)
    {
        const StoredTensor& tensor = tree.tensors()[index];
        std::string name = indent + std::string(lastPart(tensor.name));
        if (tensor.tiedTo)
            name += " = " + tree.tensors()[*tensor.tiedTo].name;
        else if (tensor.isFixed && !tensor.encoding)
            name += " (fixed)";
        else if (tensor.role == TensorRole::Buffer)
            name += " (buffer)";
        std::vector<std::string> row{name, formatShape(tensor.data.shape), std::string(tensor.storedAs()),
                                     formatCount(tensor.data.count()), formatBytes(tensor.storedBytes())};
        if (const auto scanned = statistics.empty() ? std::nullopt : statistics[index]) {
            const std::vector<std::string> cells = statisticsCells(*scanned);
            row.insert(row.end(), cells.begin(), cells.end());
        }
        table.add(std::move(row));
    }
};

} // namespace

int inspectCommand(const Arguments& arguments)
{
    const ModuleTree tree(openCheckpoint(arguments.model.source));
    const std::vector<Totals> totals = sumPerModule(tree, resolve({}, tree));
    const Profiles statistics = arguments.stats ? scanTensors(tree.checkpoint()) : Profiles();
    if (arguments.style.json) {
        printJson(tree, totals, statistics);
        return 0;
    }

    TreePrinter printer{tree, totals, statistics,
                        Table(arguments.stats ? "lllrrrrrrrrr" : "lllrr",
                              {"Name", "Class or shape", "Dtype", "Values", "Size", "Min", "Max", "Inf or NaN",
                               "fp16 overflow", "fp16 underflow", "fp16 error", "bf16 error"})};
    printer.addModule(ModuleTree::kRoot, "");
    printer.table.print();
    printSummary(tree, totals);
    return 0;
}

} // namespace halfwise
