#include "app/cli/Commands.h"
#include "app/cli/Terminal.h"
#include "app/jobs/engines/Engine.h"
#include "app/process/Installation.h"
#include "app/process/SetUp.h"
#include "core/base/Escaping.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"

namespace halfwise {
namespace {

struct Checkup {
    std::string interpreter; ///< The user's own interpreter, or empty to check Halfwise's.
    std::string command;     ///< The command that starts a remote engine, or empty.
    Engine& client;
    std::optional<EngineInfo> engine;
    Json python; ///< The versions of Python and its packages, or null if Python does not run.
    std::vector<std::string> problems;
    std::vector<std::string> advice;
    std::vector<std::string> unusableGpus; ///< Their names.

    bool isRemote() const { return !command.empty(); }

    std::string pythonPath() const
    {
        if (!interpreter.empty())
            return interpreter;
        return isRemote() ? "halfwise-python" : programPath("halfwise-python").string();
    }

    /// Returns the instruction for rebuilding the engine.
    std::string_view rebuild() const
    {
        return isRemote() || isServerFolder() ? "run installer/server again"
               : isInstalled()                ? "build and install Halfwise again"
                                              : "remove build/ and run ./run again";
    }

    /// Returns the instruction for getting another build of PyTorch.
    std::string_view changePyTorch() const
    {
        if (isRemote() || isServerFolder())
            return "Install that PyTorch on the server, and name its Python in the folder's python.txt. For another "
                   "release, also run installer/server --torch VERSION.";
        if (isInstalledByPip())
            return "Install that PyTorch with pip, into the environment that has Halfwise.";
        return isInstalled() ? "'halfwise doctor --install' sets up such a PyTorch, or says how to get one."
                             : "./run sets up such a PyTorch where one exists, unless HALFWISE_PYTHON or "
                               "HALFWISE_TORCH names another.";
    }
};

/// Returns whether the engine could not test a GPU. Its `statistics` then holds the cause, and names no method.
bool isUnusableGpu(const DeviceInfo& device)
{
    return !device.selfTestPassed && device.name != "cpu" && device.statistics != "CUDA kernel";
}

/// An unusable GPU is a problem only if it leaves the user with the CPU.
void explainUnusableGpus(Checkup& checkup, bool hasUsableGpu)
{
    bool needsOtherPyTorch = false;
    std::vector<std::string>& lines = hasUsableGpu ? checkup.advice : checkup.problems;
    for (const DeviceInfo& device : checkup.engine->devices) {
        if (!isUnusableGpu(device))
            continue;
        checkup.unusableGpus.push_back(device.name);
        lines.push_back(
            fmt::format("{} cannot be used. {}", device.name == "cuda" ? "The GPU" : device.name, device.statistics));
        needsOtherPyTorch |= lowerCase(device.statistics).find("use a pytorch") != std::string::npos;
    }
    if (needsOtherPyTorch)
        lines.back() += fmt::format(" {}", checkup.changePyTorch());
}

void examineEngine(Checkup& checkup, const Progress& progress)
{
    const EngineInfo& engine = checkup.engine.emplace(checkup.client.describe(progress));
    bool hasUsableGpu = false;
    for (const DeviceInfo& device : engine.devices) {
        hasUsableGpu |= device.selfTestPassed && device.name != "cpu";
        if (!device.selfTestPassed && !isUnusableGpu(device))
            checkup.problems.push_back(
                fmt::format("The statistics are wrong on {}, so {}.", device.name, checkup.rebuild()));
    }
    explainUnusableGpus(checkup, hasUsableGpu);
    if (!hasUsableGpu && !checkup.unusableGpus.empty())
        return;
    if (!engine.torchHasCuda)
        checkup.advice.emplace_back("This PyTorch has no CUDA. For a GPU, set HALFWISE_PYTHON to one that has.");
    else if (engine.devices.size() == 1)
        checkup.advice.emplace_back(
            "No GPU was found, so the CPU stands in for one. If there is one, check 'nvidia-smi'.");
    else if (!engine.hasCudaKernel)
        checkup.advice.push_back(
            fmt::format("For fast statistics on the GPU, install the CUDA Toolkit, then {}.", checkup.rebuild()));
}

void examinePython(Checkup& checkup, const Progress& progress)
{
    // If the engine's set-up failed, or its launcher found no PyTorch, starting Python would only repeat that error.
    if ((checkup.isRemote() || isPending(Part::Engine) || (isInstalled() && checkup.interpreter.empty())) &&
        !checkup.engine)
        return;
    checkup.python = checkup.client.askPython({{"type", "describe"}, {"python", checkup.interpreter}}, progress);
    for (const auto& [package, version] : checkup.python.at("packages").items()) {
        if (version.is_null())
            checkup.advice.push_back(fmt::format("Some sources cannot be captured without {0}: {1} -m pip install {0}",
                                                 package,
                                                 shellWord(checkup.python.at("executable").get<std::string>())));
    }
    const std::string torch = checkup.python.at("torch");
    if (!checkup.engine || torch.starts_with(checkup.engine->torchVersion))
        return;
    const bool isOwn = checkup.interpreter.empty();
    (isOwn ? checkup.problems : checkup.advice)
        .push_back(fmt::format("The engine was built for PyTorch {}, and Python has {}. {}",
                               checkup.engine->torchVersion, torch,
                               isOwn ? fmt::format("To mend that, {}.", checkup.rebuild())
                                     : "That works, but verification may find other roundings."));
}

void printCheckupAsJson(const Checkup& checkup)
{
    OrderedJson json{{"version", HALFWISE_VERSION},
                     {"executable", programPath("halfwise").string()},
                     {"python", programPath("halfwise-python").string()},
                     {"engine", programPath("halfwise-engine").string()}};
    if (checkup.isRemote())
        json.update({{"engine", checkup.command}, {"host", checkup.client.host()}});
    json.update(checkup.engine ? OrderedJson(*checkup.engine) : OrderedJson{{"devices", OrderedJson::array()}});
    json["packages"] = checkup.python.is_null() ? OrderedJson::object() : OrderedJson(checkup.python["packages"]);
    json["problems"] = checkup.problems;
    json["advice"] = checkup.advice;
    fmt::print("{}\n", dumpJson(json, 2));
}

void printCheckup(const Checkup& checkup)
{
    Table table("lll", {"Halfwise", HALFWISE_VERSION, programPath("halfwise")});
    if (!checkup.client.host().empty())
        table.add({"Server", checkup.client.host(), checkup.command});
    if (!checkup.python.is_null()) {
        table.add({"Python", checkup.python.at("version"), checkup.pythonPath()});
        for (const auto& [package, version] : checkup.python["packages"].items())
            table.add({"  " + package, version.is_null() ? "missing" : version.get<std::string>()});
    }
    if (checkup.engine) {
        table.add({"Engine", "PyTorch " + checkup.engine->torchVersion,
                   checkup.engine->hasCudaKernel ? "with the CUDA kernel" : "without the CUDA kernel"});
        for (const DeviceInfo& device : checkup.engine->devices)
            table.add({"  " + device.name, device.description,
                       isUnusableGpu(device) ? "cannot be used"
                                             : fmt::format("statistics: {}; self-test {}", device.statistics,
                                                           device.selfTestPassed ? "passed" : "FAILED")});
    }
    table.print();
    fmt::print("\n");
    for (const std::string& advice : checkup.advice)
        printLines(stdout, advice);
    for (const std::string& problem : checkup.problems)
        printLines(stdout, "Problem: " + problem, Tone::Bad);
    if (checkup.problems.empty() && checkup.unusableGpus.empty())
        printLines(stdout, "Halfwise is ready.", Tone::Good);
    else if (checkup.problems.empty())
        printLines(stdout, fmt::format("Halfwise is ready, except on {}.", listing(checkup.unusableGpus, 8)),
                   Tone::Warning);
}

/// Installs a package's PyTorch, or every part that a checkout has left for later.
void finishSetUp(const Arguments& arguments, const Progress& progress)
{
    if (!arguments.engine.empty() || !arguments.model.python.empty() || isServerFolder())
        throw badInput("--install sets up Halfwise's own PyTorch on this computer. In any other environment, and on a "
                       "server, install it with pip.");
    // pip's environment comes before the cache's, so a second PyTorch there would never be used.
    if (isInstalledByPip() ? lacksPyTorch(progress) : isInstalled())
        installPyTorch(progress);
    provide(Part::Window, progress, Prefetch::PyTorch);
    provide(Part::Engine, progress);
}

} // namespace

int doctorCommand(const Arguments& arguments)
{
    ProgressLine line;
    if (arguments.install)
        finishSetUp(arguments, line.progress());
    Engines engines;
    Checkup checkup{arguments.model.python, arguments.engine, engines.at(arguments.engine)};
    for (const auto examine : {examineEngine, examinePython}) {
        try {
            examine(checkup, line.progress());
        } catch (const Error& error) {
            line.progress().throwIfCancelled();
            checkup.problems.emplace_back(error.what());
        }
    }
    if (!std::filesystem::exists(programPath("halfwise-gui")) && !isServerFolder() && !isPending(Part::Window))
        checkup.advice.emplace_back("This build has no window. ./run installs Qt and builds it.");
    line.clear();
    (arguments.style.json ? printCheckupAsJson : printCheckup)(checkup);
    return checkup.problems.empty() ? 0 : static_cast<int>(Error::Kind::System);
}

} // namespace halfwise
