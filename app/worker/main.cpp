// halfwise-engine: answers requests on its standard input, one at a time, until that closes.

#include "app/protocol/Messages.h"
#include "app/worker/Inbox.h"
#include "app/worker/ModelService.h"
#include "core/base/JsonFields.h"
#include "core/engine/Engine.h"

#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <thread>

namespace halfwise {
namespace {

class Worker
{
public:
    explicit Worker(int output) : m_output(output) {}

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
    OrderedJson compute(const Json& message, const Progress& progress)
    {
        if (std::optional<OrderedJson> answer = m_service.answer(message, progress))
            return std::move(*answer);
        if (message["type"] == "describe")
            return engineInfoToJson(describeEngine());
        if (message["type"] == "device")
            return resolveDevice(message.at("device"));
        if (message["type"] != "run" && message["type"] != "check" && message["type"] != "train" &&
            message["type"] != "search")
            throw badInput(
                "The engine does not know the request {}. Install the same version of Halfwise on both machines.",
                message["type"].dump());

        const Subject subject = Subject::fromRequest(message);
        const Graph& graph = graphFor(subject, message.at("device"), progress);
        if (message["type"] == "run")
            return run(graph, subject.plan, runOptionsFrom(message), progress).toJson(true);
        m_cache.reset(); // other work needs the room
        if (message["type"] == "check")
            return checkReportToJson(checkPlan(graph, subject.plan, checkOptionsFrom(message), progress));
        const auto sendPart = [this](const auto& part) {
            sendMessage(m_output, {{"type", "part"}, {"value", part.toJson()}});
        };
        if (message["type"] == "search")
            return searchPlan(graph, subject.plan, SearchOptions::fromJson(message), progress, sendPart).toJson();
        trainPlan(graph, subject.plan, TrainOptions::fromJson(message), progress, sendPart);
        return {};
    }

    RunReport run(const Graph& graph, const Plan& plan, const RunOptions& options, const Progress& progress)
    {
        if (!m_cache)
            m_cache = makeRunCache();
        const PreviewListener sendPreview = [this](const RunReport& report) {
            sendMessage(m_output, {{"type", "part"}, {"value", report.toJson(true)}});
        };
        return runPlan(graph, plan, options, progress, m_cache.get(), options.preview ? sendPreview : nullptr);
    }

    const Graph& graphFor(const Subject& subject, const std::string& device, const Progress& progress)
    {
        const MappedFile* open = m_graph ? m_graph->tree->checkpoint().file.get() : nullptr;
        if (!open || open->path() != subject.model || FileStamp::of(subject.model) != open->stamp() ||
            m_supplements != subject.supplements) {
            progress.report(-1, "Reading the graph");
            m_cache.reset();
            m_graph.reset();
            auto graph = std::make_unique<Graph>(Graph::load(subject.model, subject.supplements));
            graph->verify(progress);
            chooseForms(*graph, device, progress);
            m_graph = std::move(graph);
            m_supplements = subject.supplements;
        }
        return *m_graph;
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
    ModelService m_service{
        m_output, [this](const Json& request, const Progress& progress) { return Json(compute(request, progress)); }};
    std::unique_ptr<Graph> m_graph; ///< kept from one run to the next
    std::shared_ptr<RunCache> m_cache;
    std::vector<std::string> m_supplements;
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
    for (halfwise::Worker worker(output);;)
        worker.answer(inbox.next());
}
