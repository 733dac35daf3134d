// halfwise-engine: answers requests on its standard input, one at a time, until that closes.

#include "app/jobs/engines/LocalEngine.h"
#include "app/jobs/training/FollowJob.h"
#include "app/protocol/Link.h"
#include "app/protocol/Requests.h"
#include "app/sources/CaptureCache.h"
#include "app/sources/ScratchFile.h"
#include "app/worker/Inbox.h"
#include "app/worker/ModelService.h"
#include "app/worker/ServerPaths.h"
#include "core/engine/Engine.h"

#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <thread>

namespace halfwise {
namespace {

/// A capture that is kept from one request to the next.
struct LoadedModel {
    std::unique_ptr<Graph> graph;
    std::unique_ptr<LiveModel> live;

    bool holds(const EngineInput& input) const
    {
        const MappedFile* open = graph ? graph->tree->checkpoint().file.get() : nullptr;
        return open && open->path() == input.model && FileStamp::of(input.model) == open->stamp() &&
               input.hasSource == (live != nullptr);
    }
};

/// Answers requests. As a LocalEngine it opens a remote client's models and runs their Python.
class Worker : public LocalEngine
{
public:
    Worker(int output, Inbox& inbox) : m_output(output), m_inbox(inbox) {}

    void answer(const Inbox::Request& request)
    {
        const auto fail = [&](Error::Kind kind, const std::string& message) {
            sendMessage(m_output, {{"type", "error"}, {"status", static_cast<int>(kind)}, {"message", message}});
        };
        try {
            const Progress progress{[this](double fraction, const std::string& stage) { report(fraction, stage); },
                                    request.stop};
            sendMessage(m_output, {{"type", "result"}, {"value", compute(request.message, progress)}});
        } catch (const Error& error) {
            fail(error.kind(), error.what());
        } catch (const std::bad_alloc&) {
            fail(Error::Kind::System,
                 "The engine ran out of memory. Capture smaller batches, or run without a reference.");
        } catch (const std::exception& error) {
            fail(Error::Kind::System, fmt::format("The engine failed: {}", error.what()));
        }
    }

private:
    OpenModel open(const CaptureRequest& named, bool carriesPlan, const Progress& progress) override
    {
        releaseGpus(progress);
        return openToRun(named, carriesPlan, progress);
    }

    void releaseGpus(const Progress& /*progress*/) override { releaseGpuMemory(m_cache.get()); }

    /// Has a local client's Python record the model.
    Supplement askClientToRecord(const RecordingRequest& request)
    {
        sendPart({{"record", request}});
        const Json answer = m_inbox.nextAnswer();
        if (!answer.contains("value"))
            throw Error(answer.at("status").get<Error::Kind>(), answer.at("message"));
        return answer["value"];
    }

    OrderedJson compute(const Json& message, const Progress& progress)
    {
        const auto onPart = [this](const auto& part) { sendPart(OrderedJson(part)); };
        if (std::optional<OrderedJson> answer = m_service.answer(message, progress, onPart))
            return std::move(*answer);
        if (message["type"] == "describe")
            return describeEngine();
        if (message["type"] == "device")
            return halfwise::resolveDevice(message.at("device"));
        if (message["type"] == "release") {
            releaseGpus(progress);
            return {};
        }
        if (message["type"] == "fetch_record")
            return sendRecord(message, progress);
        static const std::set<std::string> aboutGraphs{"run", "check", "train", "search", "calibrate", "formats"};
        if (!aboutGraphs.contains(message.value("type", "")))
            throw badInput(
                "The engine does not know the request {}. Install the same version of Halfwise on both machines.",
                message["type"].dump());

        const auto input = message.get<EngineInput>();
        const auto remote = message.contains("opened") ? std::optional(m_service.modelIn(message)) : std::nullopt;
        m_recorder = [&](const RecordingRequest& request) {
            return remote ? recordModel(*remote, request, progress) : askClientToRecord(request);
        };
        const auto settings = message.get<RunSettings>();
        // GPTQ's samples may be another capture, which then stays beside the one that runs.
        const bool isBeside = message["type"] == "calibrate" && m_model.graph && !m_model.holds(input);
        LoadedModel& model = isBeside ? m_calibrationModel : m_model;
        load(model, input, settings.device, progress);
        const Graph& graph = *model.graph;
        if (message["type"] == "calibrate")
            return calibratePlan(graph, input.plan, codesFolderFor(input, settings), settings, progress, m_cache.get(),
                                 model.live.get());
        if (message["type"] == "run")
            return answerRun(graph, input.plan, message, progress);
        m_cache.reset(); // other work needs the room
        OrderedJson answer = answerOtherJob(graph, input, message, progress);
        releaseGpus(progress); // for the Python jobs of an export or of live training
        return answer;
    }

    OrderedJson answerOtherJob(const Graph& graph, const EngineInput& input, const Json& message,
                               const Progress& progress)
    {
        const auto onPart = [this](const auto& part) { sendPart(OrderedJson(part)); };
        if (message["type"] == "check")
            return checkPlan(graph, input.plan, message.get<CheckOptions>(), progress, m_model.live.get());
        if (message["type"] == "search")
            return searchPlan(graph, input.plan, message.get<SearchOptions>(), progress, onPart, m_model.live.get(),
                              input.plan.rounding == Rounding::Gptq ? codesFolderFor(input, message.get<RunSettings>())
                                                                    : "");
        if (message["type"] == "formats")
            return halfwise::compareFormats(graph, input.plan, message.get<HarmOptions>(), progress,
                                            m_model.live.get());
        if (input.hasSource && needsLiveTraining(graph))
            return {{"needs_live_model", true}};
        trainPlan(graph, input.plan, message.get<TrainOptions>(), progress, onPart, m_model.live.get());
        return {};
    }

    OrderedJson answerRun(const Graph& graph, const Plan& plan, const Json& message, const Progress& progress)
    {
        auto options = message.get<RunOptions>();
        std::optional<ScratchFile> outputs; // for a remote client, which saves them on its own machine
        if (message.value("send_outputs", false))
            options.saveOutputs = outputs.emplace().path();
        if (!m_cache)
            m_cache = makeRunCache();
        const PreviewListener sendPreview = [this](const RunReport& report) { sendPart(toEngineJson(report)); };
        const RunReport report = runPlan(graph, plan, options, progress, m_cache.get(),
                                         options.preview ? sendPreview : nullptr, m_model.live.get());
        if (outputs)
            sendFile(MappedFile(outputs->path()), "Sending the outputs", progress);
        return toEngineJson(report);
    }

    void sendPart(OrderedJson value) const { sendMessage(m_output, {{"type", "part"}, {"value", std::move(value)}}); }

    /// Sends a record unless the client has this version of it. Returns the version's stamp.
    std::string sendRecord(const Json& message, const Progress& progress) const
    {
        const std::string path = withServerPath(message.at("path"), message.at("client"));
        std::string stamp = recordStamp(path, message.at("watcher"));
        if (stamp == message.at("stamp"))
            return stamp;
        const auto file = openCheckpoint(path);
        if (!Record::isRecord(*file))
            throw badInput("{} is no record, and models do not travel. Name a source or a capture.", path);
        sendFile(*file->file, "Sending the record", progress);
        return stamp;
    }

    void sendFile(const MappedFile& file, const std::string& stage, const Progress& progress) const
    {
        constexpr std::size_t kPieceBytes = 1U << 20U;
        const std::string_view bytes = asText(file.bytes());
        for (std::size_t sent = 0; sent < bytes.size(); sent += kPieceBytes) {
            progress.report(static_cast<double>(sent) / static_cast<double>(bytes.size()), stage);
            sendPart({{"file_bytes", toHex(bytes.substr(sent, kPieceBytes))}});
        }
    }

    /// Reads the input's capture into `model`, unless that has it already.
    void load(LoadedModel& model, const EngineInput& input, const std::string& device, const Progress& progress)
    {
        constexpr std::size_t kMostSupplements = 64; // a graph that is read anew starts without them
        if (model.holds(input) && !(model.live && model.live->supplementCount() > kMostSupplements))
            return;
        progress.report(-1, "Reading the graph");
        if (&model == &m_model)
            m_cache.reset();
        model.live.reset();
        model.graph.reset();
        auto graph = std::make_unique<Graph>(Graph::load(input.model));
        graph->verify(progress);
        chooseForms(*graph, device, progress);
        model.graph = std::move(graph);
        if (input.hasSource)
            model.live =
                std::make_unique<LiveModel>(*model.graph, [this](const auto& request) { return m_recorder(request); });
    }

    /// Returns the folder for GPTQ's codes, which stays in the cache until another takes its place here.
    std::filesystem::path codesFolderFor(const EngineInput& input, const RunSettings& settings)
    {
        m_codes = codesEntryFor(input.model, halfwise::resolveDevice(settings.device));
        return m_codes->folder();
    }

    void report(double fraction, const std::string& stage)
    {
        const auto now = std::chrono::steady_clock::now();
        if (stage == m_stage && now - m_lastReport < std::chrono::milliseconds(50))
            return;
        m_stage = stage;
        m_lastReport = now;
        sendMessage(m_output, {{"type", "progress"}, {"fraction", fraction}, {"stage", stage}});
    }

    int m_output;
    Inbox& m_inbox;
    ModelService m_service{*this};
    LoadedModel m_model;
    LoadedModel m_calibrationModel;
    std::shared_ptr<RunCache> m_cache; ///< for `m_model`
    CacheEntry::Pointer m_codes;
    LiveModel::Recorder m_recorder; ///< Records for the request under way.
    std::string m_stage;
    std::chrono::steady_clock::time_point m_lastReport;
};

} // namespace
} // namespace halfwise

int main(int argc, char** /*argv*/)
{
    if (argc > 1 || ::isatty(STDIN_FILENO) != 0) {
        std::fputs("halfwise-engine " HALFWISE_VERSION
                   " is started by halfwise, on pipes: with no ssh -t or srun --pty. Try 'halfwise --help'.\n",
                   stderr);
        return static_cast<int>(halfwise::Error::Kind::BadInput);
    }
    // Whatever a library prints must not land among the messages.
    const int output = ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    ::dup2(STDERR_FILENO, STDOUT_FILENO);
    std::signal(SIGPIPE, SIG_IGN);

    halfwise::Inbox inbox(output);
    std::thread([&] { inbox.listen(); }).detach();
    for (halfwise::Worker worker(output, inbox);;)
        worker.answer(inbox.next());
}
