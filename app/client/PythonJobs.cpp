#include "app/client/PythonJobs.h"

#include "app/client/HelperProcess.h"
#include "app/client/Installation.h"
#include "app/client/Interpreters.h"
#include "core/base/JsonFields.h"

namespace halfwise {

OrderedJson CaptureRequest::job(std::string_view type, const std::filesystem::path& output) const
{
    return {{"type", type},
            {"output", output.string()},
            {"source", source},
            {"data", data},
            {"inputs", inputs},
            {"weights", weights},
            {"weights_set", weightsSet},
            {"component", component},
            {"train", train},
            {"trust_remote_code", trustRemoteCode},
            {"python", python}};
}

CaptureRequest CaptureRequest::fromJob(const Json& job)
{
    return {job.at("source"),      job.at("data"),      job.at("inputs"),
            job.at("weights"),     job.at("train"),     job.at("trust_remote_code"),
            job.at("weights_set"), job.at("component"), job.at("python")};
}

Json askPython(const OrderedJson& job, const Progress& progress, const std::function<void(const Json&)>& onPart)
{
    // The working directory leaves Python's path, where a user's torch.py would shadow the real one.
    constexpr const char* kStart = "import sys; sys.path = [p for p in sys.path if p]; "
                                   "from halfwise.start import main; sys.exit(main())";
    const std::string interpreter = interpreterAt(job.value("python", ""));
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
    HelperProcess python(command, "Python");
    python.send(job);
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

Json describePython(const std::string& python, const Progress& progress)
{
    return askPython({{"type", "describe"}, {"python", python}}, progress);
}

} // namespace halfwise
