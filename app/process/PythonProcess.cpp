#include "app/process/PythonProcess.h"

#include "app/process/Installation.h"
#include "app/process/Interpreters.h"
#include "core/base/JsonFields.h"

namespace halfwise {

Json askPython(const OrderedJson& request, const Progress& progress, const PartListener& onPart)
{
    // The working directory leaves Python's path, where a user's torch.py would shadow the real one.
    constexpr const char* kStart = "import sys; sys.path = [p for p in sys.path if p]; "
                                   "from halfwise.start import main; sys.exit(main())";
    const std::string interpreter = interpreterAt(request.value("python", ""));
    std::vector<std::string> command{programPath("halfwise-python"), "-c", kStart};
    if (!interpreter.empty())
        command.insert(command.begin() + 1, {"--python", interpreter});

    progress.report(-1, "Starting Python");
    bool hasAnswered = false;
    const auto listener = [&](double fraction, const std::string& stage) {
        hasAnswered = true;
        if (progress.listener)
            progress.listener(fraction, stage);
    };
    ChildProcess python(command, "Python");
    python.send(request);
    try {
        return python.awaitResult({listener, progress.stop}, onPart);
    } catch (const Error& error) {
        if (hasAnswered || interpreter.empty() || error.kind() == Error::Kind::Cancelled)
            throw;
        throw badInput("{} does not answer as Python 3.10 or later does. Name the interpreter of your environment: "
                       "'which python' prints it.",
                       interpreter);
    }
}

} // namespace halfwise
