#include "app/process/SetUp.h"

#include "app/process/Installation.h"
#include "app/process/SetUpScript.h"

#include <array>
#include <condition_variable>
#include <fstream>
#include <memory>

namespace halfwise {
namespace {

/// Returns the file in which installer/build.sh keeps the command for a pending part.
std::filesystem::path pendingFile(Part part)
{
    constexpr std::array<const char*, 3> kNames{"window", "probe", "engine"};
    return programPath("../pending") / kNames.at(static_cast<std::size_t>(part));
}

/// Returns the command that provides a part, which is empty unless the part is pending.
std::vector<std::string> commandFor(Part part)
{
    std::vector<std::string> words;
    if (!isPending(part))
        return words;
    std::ifstream file(pendingFile(part));
    for (std::string word; std::getline(file, word, '\0');)
        words.push_back(word);
    return words;
}

/// The state of the one script that this process runs at a time.
struct SetUpState {
    std::mutex mutex;
    std::condition_variable ended;
    bool isRunning = false;
    double fraction = -1;
    std::string stage;
    std::string failure; ///< What to tell those who have waited for the last script, if it did not succeed.
};

SetUpState& setUpState()
{
    static SetUpState state;
    return state;
}

/// Runs a set-up script, after any that another thread is running. It fails if that one does.
void runInTurn(const std::function<std::vector<std::string>()>& findCommand, const Progress& progress)
{
    SetUpState& state = setUpState();
    std::unique_lock lock(state.mutex);
    while (state.isRunning) {
        progress.report(state.fraction, "Waiting for the set-up. " + state.stage);
        state.ended.wait_for(lock, std::chrono::milliseconds(100));
        if (!state.isRunning && !state.failure.empty())
            throw Error(Error::Kind::System, state.failure);
    }
    const std::vector<std::string> command = findCommand();
    if (command.empty())
        return;
    state.isRunning = true;
    state.fraction = -1;
    state.stage.clear();
    lock.unlock();

    const auto listener = [&](double fraction, const std::string& stage) {
        if (progress.listener)
            progress.listener(fraction, stage);
        const std::scoped_lock reporting(state.mutex);
        state.fraction = fraction;
        state.stage = stage;
    };
    const auto end = [&](const std::string& failure) {
        const std::scoped_lock ending(state.mutex);
        state.isRunning = false;
        state.failure = failure;
        state.ended.notify_all();
    };
    try {
        SetUpScript(command).run({listener, progress.stop});
    } catch (const std::exception& error) {
        end(progress.stop.stop_requested() ? "This needs the engine, whose set-up was cancelled." : error.what());
        throw;
    }
    end({});
}

} // namespace

bool isPending(Part part)
{
    std::error_code ignored;
    return std::filesystem::exists(pendingFile(part), ignored) && !std::getenv("HALFWISE_SETTING_UP");
}

bool hasEngine()
{
    std::error_code ignored;
    return isPending(Part::Engine) || std::filesystem::exists(programPath("halfwise-python"), ignored);
}

bool isSettingUp()
{
    const std::scoped_lock lock(setUpState().mutex);
    return setUpState().isRunning;
}

void provide(Part part, const Progress& progress, Prefetch prefetch)
{
    const auto findCommand = [&] {
        std::vector<std::string> command = commandFor(part);
        if (!command.empty() && prefetch == Prefetch::PyTorch)
            command.emplace_back("prefetch");
        return command;
    };
    if (isPending(part) || (part == Part::Engine && isSettingUp())) // a package's PyTorch may be on its way
        runInTurn(findCommand, progress);
}

bool lacksPyTorch(const Progress& progress)
{
    const std::vector<std::string> command{"/bin/sh", "-c", R"(exec "$0" -c '' 2>/dev/null)",
                                           programPath("halfwise-python")};
    return isInstalled() && ChildProcess(command, "Python").awaitExit(progress) != 0;
}

void installPyTorch(const Progress& progress)
{
    runInTurn(
        [] {
            return std::vector<std::string>{programPath("halfwise-install-pytorch"), "--serve-parent"};
        },
        progress);
}

} // namespace halfwise
