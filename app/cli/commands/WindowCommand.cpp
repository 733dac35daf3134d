#include "app/cli/Commands.h"
#include "app/process/Installation.h"
#include "app/sources/Project.h"

#include <unistd.h>

#include <cstring>

namespace halfwise {

int windowCommand(const Arguments& arguments)
{
    const auto isSet = [](const char* name) {
        const char* value = std::getenv(name);
        return value && *value != '\0';
    };
    const CaptureRequest& model = arguments.model;
    if (model.source.ends_with(Project::kExtension) && !(model.python + model.weights + arguments.engine).empty())
        throw badInput("A project names its own weights, Python and engine. Open it with no options.");
    if (isServerFolder())
        throw systemFailure("This folder is for a server, and has no window. Open the window on your own computer, "
                            "with --engine, or see 'halfwise --help' for the commands.");
    if (!isSet("DISPLAY") && !isSet("WAYLAND_DISPLAY") && !isSet("QT_QPA_PLATFORM"))
        throw systemFailure(
            "There is no display for the window. The commands work without one: see 'halfwise --help'.");

    const std::string program = programPath("halfwise-gui");
    std::vector<const char*> words{program.c_str()};
    for (const auto& [option, value] : {std::pair{"--python", &arguments.model.python},
                                        {"--weights", &arguments.model.weights},
                                        {"--engine", &arguments.engine}}) {
        if (!value->empty())
            words.insert(words.end(), {option, value->c_str()});
    }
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
