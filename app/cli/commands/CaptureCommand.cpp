#include "app/cli/PreparedJob.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/graph/Graph.h"

namespace halfwise {

int captureCommand(const Arguments& arguments)
{
    checkOutputPaths(arguments);
    captureTo(arguments.runnableModel(), arguments.output, ProgressLine().progress(), arguments.linkWeights);

    const Graph graph = Graph::load(arguments.output);
    const std::size_t operations = graph.traces[0].operations.size();
    std::vector<std::string> linked;
    for (const auto& file : graph.tree->checkpoint().linkedFiles)
        linked.push_back(file->path().string());
    std::vector<std::string> notes = graph.notes;
    notes.push_back(
        fmt::format("The capture contains {}the samples, lines of the model's code and the paths of its files.",
                    linked.empty() ? "the weights, " : ""));
    if (arguments.style.json) {
        fmt::print("{}\n", dumpJson({{"output", arguments.output},
                                     {"bytes", graph.tree->checkpoint().byteCount()},
                                     {"modules", graph.tree->modules().size()},
                                     {"operations", operations},
                                     {"batches", graph.batches.size()},
                                     {"linked_files", linked},
                                     {"notes", notes}},
                                    2));
        return 0;
    }
    printLines(stdout, fmt::format("Wrote {}: {}, {}, {}, {} of weights.", arguments.output,
                                   formatCount(graph.tree->modules().size(), "module", "modules"),
                                   formatCount(operations, "operation", "operations"),
                                   formatCount(graph.batches.size(), "batch", "batches"),
                                   formatBytes(graph.tree->checkpoint().byteCount())));
    if (!linked.empty())
        printLines(stdout, fmt::format("It reads its weights from {}, which must stay in place and unchanged.",
                                       listing(linked, 2)));
    else if (arguments.linkWeights)
        printLines(stdout,
                   "It holds its weights all the same, since no checkpoint of a hub model has their very bytes.");
    for (const std::string& note : notes)
        printLines(stdout, "Note: " + note);
    return 0;
}

} // namespace halfwise
