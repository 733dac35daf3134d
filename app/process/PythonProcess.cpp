#include "app/process/PythonProcess.h"

#include "app/process/Installation.h"
#include "app/process/Interpreters.h"
#include "app/process/SetUp.h"
#include "core/base/JsonFields.h"

namespace halfwise {
namespace {

std::vector<std::string> pythonCommand(const std::string& interpreter)
{
    // The working directory leaves Python's path, where a user's torch.py would shadow the real one.
    constexpr const char* kStart = "import sys; sys.path = [p for p in sys.path if p]; "
                                   "from halfwise.start import main; sys.exit(main())";
    std::vector<std::string> command{programPath("halfwise-python"), "-c", kStart};
    if (!interpreter.empty())
        command.insert(command.begin() + 1, {"--python", interpreter});
    return command;
}

std::filesystem::path workingFolder()
{
    std::error_code ignored;
    return std::filesystem::current_path(ignored);
}

} // namespace

class PythonProcess::Child : public ChildProcess
{
public:
    /// The process that `startSpare` has started, if no model has taken it yet.
    struct Spare {
        std::mutex mutex;
        std::unique_ptr<Child> child;
    };

    explicit Child(const std::string& program) : ChildProcess(pythonCommand(program), "Python"), interpreter(program) {}

    static Spare& spare()
    {
        static Spare one;
        return one;
    }

    const std::string interpreter;
    const std::filesystem::path folder = workingFolder();
    bool hasAnswered = false;
    bool owesAnswer = false; ///< True if an earlier request's result is still to come, and has to be skipped.
    std::stop_token leaving; ///< A request to stop waiting, which leaves the process running.

private:
    void wait(const Progress& /*progress*/, Clock::duration /*silence*/) override
    {
        if (!leaving.stop_requested())
            return;
        send({{"type", "cancel"}});
        owesAnswer = true;
        Progress{{}, leaving}.throwIfCancelled();
    }
};

PythonProcess::PythonProcess() = default;
PythonProcess::~PythonProcess() = default;

void PythonProcess::startSpare(const std::string& interpreter)
{
    Child::Spare& spare = Child::spare();
    const std::scoped_lock lock(spare.mutex);
    if (spare.child && spare.child->interpreter == interpreter && spare.child->isRunning())
        return;
    spare.child = std::make_unique<Child>(interpreter);
    spare.child->send({{"type", "describe"}});
    spare.child->owesAnswer = true;
}

void PythonProcess::start(const std::string& interpreter)
{
    if (m_child && m_child->isRunning())
        return;
    Child::Spare& spare = Child::spare();
    const std::scoped_lock lock(spare.mutex);
    const bool suits = spare.child && spare.child->interpreter == interpreter &&
                       spare.child->folder == workingFolder() && spare.child->isRunning();
    m_child = suits ? std::move(spare.child) : std::make_unique<Child>(interpreter);
}

Json PythonProcess::await(const Progress& progress, const PartListener& onPart, bool keepsAlive)
{
    const auto listener = [&](double fraction, const std::string& stage) {
        m_child->hasAnswered = true;
        if (progress.listener)
            progress.listener(fraction, stage);
    };
    m_child->owesAnswer = false;
    m_child->leaving = keepsAlive ? progress.stop : std::stop_token();
    try {
        return m_child->awaitResult({listener, keepsAlive ? std::stop_token() : progress.stop}, onPart);
    } catch (const Error& error) {
        if (m_child->hasAnswered || m_child->interpreter.empty() || error.kind() == Error::Kind::Cancelled)
            throw;
        throw badInput("{} does not answer as Python 3.10 or later does. Name the interpreter of your environment: "
                       "'which python' prints it.",
                       m_child->interpreter);
    }
}

Json PythonProcess::exchange(const OrderedJson& request, const Progress& progress, const PartListener& onPart,
                             bool keepsAlive)
{
    const std::string interpreter = interpreterAt(request.value("python", ""));
    if (!m_child) {
        provide(Part::Engine, progress);
        progress.report(-1, "Starting Python");
    }
    if (!m_child && request.at("type") == "measure") // a spare process has tuned OpenMP for recordings
        m_child = std::make_unique<Child>(interpreter);
    start(interpreter);
    if (m_child->owesAnswer) {
        try {
            await(progress, {}, keepsAlive);
        } catch (const Error&) { // this request fails in the same way if the cause remains
            progress.throwIfCancelled();
            start(interpreter);
        }
    }
    m_child->send(request);
    return await(progress, onPart, keepsAlive);
}

Json PythonProcess::ask(const OrderedJson& request, const Progress& progress, const PartListener& onPart)
{
    return exchange(request, progress, onPart, false);
}

Json PythonProcess::askAndKeepAlive(const OrderedJson& request, const Progress& progress, const PartListener& onPart)
{
    return exchange(request, progress, onPart, true);
}

void PythonProcess::warmUp(const OrderedJson& request)
{
    if (m_child)
        return;
    m_child = std::make_unique<Child>(interpreterAt(request.value("python", "")));
    m_child->send(request);
    m_child->owesAnswer = true;
}

Json askPython(const OrderedJson& request, const Progress& progress, const PartListener& onPart)
{
    return PythonProcess().ask(request, progress, onPart);
}

} // namespace halfwise
