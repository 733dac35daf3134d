#include "app/cli/Commands.h"
#include "app/cli/Terminal.h"
#include "app/process/Installation.h"
#include "app/process/SetUp.h"
#include "app/sources/Project.h"

#include <unistd.h>

#include <cstring>

namespace halfwise {

void requireWindow(Prefetch prefetch)
{
    const auto isSet = [](const char* name) {
        const char* value = std::getenv(name);
        return value && *value != '\0';
    };
    if (isServerFolder())
        throw systemFailure("This folder is for a server, and has no window. Open the window on your own computer, "
                            "with --engine, or see 'halfwise --help' for the commands.");
    if (!isSet("DISPLAY") && !isSet("WAYLAND_DISPLAY") && !isSet("QT_QPA_PLATFORM"))
        throw systemFailure(
            "There is no display for the window. The commands work without one: see 'halfwise --help'.");
    provide(Part::Window, ProgressLine(ProgressLine::Signals::Untouched).progress(), prefetch);
}

int windowCommand(const Arguments& arguments)
{
    const CaptureRequest& model = arguments.model;
    std::vector<std::string> options = model.optionWords();
    if (!arguments.engine.empty())
        options.insert(options.end(), {"--engine", arguments.engine});
    if (model.source.ends_with(Project::kExtension) && !options.empty())
        throw badInput("A project names its own weights, Python and engine, and its model's other options. Open it "
                       "with no options.");
    if (model.source.empty()) {
        CaptureRequest unused = model;
        unused.weights = unused.python = ""; // with no model, the window opens the one and remembers the other
        if (const std::vector<std::string> words = unused.optionWords(); !words.empty())
            throw badInput("{} applies to a model. Name one, as in 'halfwise MODEL {} ...'.", words[0], words[0]);
    }
    if (arguments.engine.empty())
        checkRevision(model);
    requireWindow(arguments.engine.empty() ? Prefetch::PyTorch : Prefetch::Nothing);

    const std::string program = programPath("halfwise-gui");
    std::vector<const char*> words{program.c_str()};
    for (const std::string& word : options)
        words.push_back(word.c_str());
    words.push_back("--");
    if (!arguments.model.source.empty())
        words.push_back(arguments.model.source.c_str());
    for (const std::string& record : arguments.moreRecords)
        words.push_back(record.c_str());
    words.push_back(nullptr);
    ::execv(program.c_str(), const_cast<char* const*>(words.data()));
    throw systemFailure("The window cannot be started: {}: {}. Start Halfwise with ./run, which builds it.", program,
                        std::strerror(errno));
}

} // namespace halfwise
