#include "app/cli/Commands.h"
#include "app/cli/Terminal.h"
#include "app/jobs/DiffJob.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"

namespace halfwise {
namespace {

void addChangesTo(OrderedJson& json, const ValueChanges& changes)
{
    json["error"] = changes.error();
    json["largest_change"] = changes.largest;
    json["values"] = changes.count;
    json["changed"] = changes.changed;
    json["non_finite"] = changes.nonFinite;
}

OrderedJson tensorDiffToJson(const TensorDiff& tensor)
{
    OrderedJson json{{"name", tensor.name()}, {"name_in_second", tensor.names[1]}, {"dtypes", tensor.dtypes}};
    if (tensor.obstacle.empty()) {
        json["shape"] = tensor.shapes[0];
        addChangesTo(json, tensor.changes);
        json["tied_to"] = tensor.tiedTo.empty() ? OrderedJson() : OrderedJson(tensor.tiedTo);
    } else {
        json["shapes"] = tensor.shapes;
        json["reason"] = tensor.obstacle;
    }
    return json;
}

/// Prints a list of a JSON object an entry at a time, since a million entries as JSON values would take a gigabyte.
template <class Item, class ToJson>
void printDiffList(std::string_view key, const std::vector<Item>& items, const ToJson& toJson)
{
    fmt::print(",\n  \"{}\": [", key);
    for (const Item& item : items)
        fmt::print("{}\n    {}", &item == items.data() ? "" : ",", dumpJson(toJson(item)));
    fmt::print("{}]", items.empty() ? "" : "\n  ");
}

void printDiffJson(const CheckpointDiff& diff)
{
    OrderedJson json{{"verdict", diff.verdict()}};
    json["formats"] = diff.formats;
    json["bytes"] = diff.bytes;
    json["prefixes"] = diff.prefixes;
    addChangesTo(json, diff.total());
    json["notes"] = diff.notes;
    const std::string head = dumpJson(json, 2);
    fmt::print("{}", head.substr(0, head.rfind('\n')));
    printDiffList("tensors", diff.tensors, tensorDiffToJson);
    printDiffList("not_compared", diff.notCompared, tensorDiffToJson);
    printDiffList("only_in_first", diff.onlyInFirst, std::identity());
    printDiffList("only_in_second", diff.onlyInSecond, std::identity());
    printDiffList("modules", diff.modules, [](const ModuleDiff& module) {
        OrderedJson entry{{"path", module.path}, {"worst_error", module.worstError}};
        addChangesTo(entry, module.changes);
        return entry;
    });
    fmt::print("\n}}\n");
}

constexpr std::size_t kShortDiffRows = 20;

/// Prints the changed tensors, with those of one module together, and the modules in the order of their worst tensors.
void printChangedTensors(const CheckpointDiff& diff, bool all)
{
    std::vector<const ModuleDiff*> owners;
    for (const ModuleDiff& module : diff.modules) {
        if (!module.tensors.empty())
            owners.push_back(&module);
    }
    std::ranges::sort(owners, {}, [](const ModuleDiff* module) { return module->tensors[0]; });

    Table table("llllrrrr", {"Module", "Tensor", "First", "Second", "Values", "Error", "Largest change", "Changed"});
    std::size_t rows = 0;
    for (const ModuleDiff* module : owners) {
        for (const std::size_t index : module->tensors) {
            const TensorDiff& tensor = diff.tensors[index];
            const ValueChanges& changes = tensor.changes;
            if (!all && (changes.changed == 0 || rows == kShortDiffRows))
                break;
            ++rows;
            table.add(
                {index == module->tensors[0] ? moduleLabel(module->path) : "",
                 std::string(lastPart(tensor.name())) + (tensor.tiedTo.empty() ? "" : " = " + tensor.tiedTo),
                 tensor.dtypes[0], tensor.dtypes[1], formatCount(changes.count), errorText(changes.error()),
                 formatNumber(changes.largest),
                 formatPercent(changes.changedShare()) +
                     (changes.nonFinite > 0 ? fmt::format(", {} inf or NaN", formatCount(changes.nonFinite)) : "")},
                changes.nonFinite > 0 ? Tone::Bad : Tone::Plain);
        }
    }
    if (rows == 0)
        return;
    fmt::print("\n");
    table.print();
    if (rows < diff.changedTensors())
        fmt::print("and {} more; --all lists every tensor\n", formatCount(diff.changedTensors() - rows));
}

void printNotCompared(const CheckpointDiff& diff, bool all)
{
    if (diff.notCompared.empty())
        return;
    const std::size_t rows = all ? diff.notCompared.size() : std::min(diff.notCompared.size(), kShortDiffRows / 2);
    Table table("llll", {"Not compared", "First", "Second", "Why"});
    for (const TensorDiff& tensor : std::span(diff.notCompared).first(rows))
        table.add({tensor.name(), fmt::format("{}, {}", tensor.dtypes[0], formatShape(tensor.shapes[0])),
                   fmt::format("{}, {}", tensor.dtypes[1], formatShape(tensor.shapes[1])), tensor.obstacle});
    fmt::print("\n");
    table.print();
    if (rows < diff.notCompared.size())
        fmt::print("and {} more\n", formatCount(diff.notCompared.size() - rows));
}

void printUnpaired(std::string_view side, const std::vector<std::string>& names, bool all)
{
    if (names.empty())
        return;
    fmt::print("\nOnly in the {}:{}\n", side, all ? "" : ' ' + listing(names, 5));
    for (std::size_t index = 0; all && index < names.size(); ++index)
        fmt::print("  {}\n", printable(names[index]));
}

} // namespace

int diffCommand(const Arguments& arguments)
{
    ProgressLine line;
    const CheckpointDiff diff = diffJob(arguments.model.source, arguments.secondCheckpoint, line.progress());
    line.clear();
    if (arguments.style.json) {
        printDiffJson(diff);
        return 0;
    }
    printLines(stdout, diff.verdict(), diff.total().nonFinite > 0 ? Tone::Bad : Tone::Strong);
    for (const std::size_t side : {0, 1})
        fmt::print("{:<7} {} ({}, {})\n", side == 0 ? "First:" : "Second:", printable(diff.paths[side]),
                   diff.formats[side], formatBytes(diff.bytes[side]));
    printChangedTensors(diff, arguments.style.all);
    printNotCompared(diff, arguments.style.all);
    printUnpaired("first", diff.onlyInFirst, arguments.style.all);
    printUnpaired("second", diff.onlyInSecond, arguments.style.all);
    for (const std::string& note : diff.notes)
        fmt::print("{}Note: {}\n", &note == diff.notes.data() ? "\n" : "", printable(note));
    return 0;
}

} // namespace halfwise
