#include "app/cli/Commands.h"
#include "app/cli/Terminal.h"
#include "core/base/JsonFields.h"
#include "core/graph/Graph.h"

namespace halfwise {

int attachCommand(const Arguments& arguments)
{
    const Attachment& attachment = arguments.attachment;
    const std::string output = arguments.output.empty() ? attachment.usualOutput().string() : arguments.output;
    ProgressLine line;
    const CaptureRequest request = attachment.writeSource(output, line.progress());
    std::vector<std::string> notes;
    try {
        notes = Graph::load(locateModel(request, line.progress()).file).notes;
    } catch (const Error& error) {
        throw Error(error.kind(),
                    fmt::format("{} was written, and does not work yet. Edit it, or change the options.\n{}", output,
                                error.what()));
    }
    line.clear();

    if (arguments.style.json) {
        fmt::print("{}\n", dumpJson({{"output", output}, {"source", request.source}, {"notes", notes}}, 2));
        return 0;
    }
    printLines(stdout, fmt::format("Wrote {}, which is yours to edit. Give {} to any command as its MODEL.", output,
                                   request.source));
    for (const std::string& note : notes)
        printLines(stdout, "Note: " + note);
    return 0;
}

} // namespace halfwise
