#include "app/jobs/training/WatchJob.h"

#include "app/jobs/OpenJob.h"
#include "app/jobs/RunJob.h"
#include "app/jobs/training/GrowingRecord.h"
#include "app/process/ForegroundProcess.h"
#include "app/process/Installation.h"
#include "app/process/ProbeLinks.h"
#include "core/base/AtomicFile.h"
#include "core/base/Text.h"
#include "core/plan/Resolution.h"
#include "core/watch/WatchAnalysis.h"

namespace halfwise {
namespace {

using namespace std::chrono_literals;

/// Returns the plan without the rules that match nothing yet, since a further model may be called later.
Plan fittingPart(Plan plan, const ModuleTree& tree)
{
    const auto fits = matchTester(tree);
    std::vector<Rule> rules = plan.rules;
    std::erase_if(rules, [&](const Rule& rule) { return !fits(rule.match); });
    plan.setRules(std::move(rules));
    std::erase_if(plan.noAutocast, [&](const std::string& match) { return !fits(match); });
    plan.lossScale = {};
    plan.masterWeights = false;
    return plan;
}

RunReport runSnapshot(const WatchAnalysis::Question& question, const std::stop_token& stop)
{
    const Progress progress{{}, stop};
    Engines engines;
    const OpenModel opened = engines.at({}).open({question.snapshot}, true, progress);
    // The GPU is the program's.
    RunOptions options{.settings = settingsFor(opened.model, {"cpu"}), .fixes = false};
    if (question.isAboutRefusal)
        options.settings.reference.reset();
    return runJob(engines, {opened.model, opened.tree, opened.carried}, options, progress).report;
}

class Watch
{
public:
    explicit Watch(const WatchRequest& request) : m_request(request), m_analysis(request.every, request.keepsEveryStep)
    {
        if (!request.record.empty())
            m_record.emplace(request.record);
        const std::filesystem::path stem =
            request.record.empty() ? "halfwise" : request.record.parent_path() / request.record.stem();
        // A path need not be UTF-8, so it travels in the environment.
        saveText(m_links.folder() / "settings.json", dumpJson({{"every", request.every},
                                                               {"stop_on_fault", request.stopsOnFault},
                                                               {"has_plan", request.planFor != nullptr}}));
        const char* paths = std::getenv("PYTHONPATH");
        const std::string start = probeFolder() / "start";
        m_program.emplace(
            request.command,
            std::map<std::string, std::string>{{"HALFWISE_WATCH", m_links.folder()},
                                               {"HALFWISE_PROBE", probeFolder()},
                                               {"HALFWISE_WATCH_SNAPSHOTS", std::filesystem::absolute(stem)},
                                               {"PYTHONPATH", paths && *paths != '\0' ? start + ':' + paths : start}},
            request.printsToStderr);
    }

    WatchResult run()
    {
        attempt([&] {
            if (m_record)
                m_record->write(contents());
            if (m_request.onStart)
                m_request.onStart();
        });
        while (!m_program->exitStatus()) {
            receive(200);
            m_program->handleSignals();
            if (Clock::now() >= m_nextLook)
                attempt([&] { look(); });
        }
        // A process that the program has left behind may go on talking.
        for (const auto end = Clock::now() + 2s; receive(0) && Clock::now() < end;) {
        }
        m_analysis.finish(*m_program->exitStatus(), m_program->fatalSignal());
        m_links.close();
        followQuestion();
        if (m_answer.valid() && m_record)
            attempt([&] { m_record->write(contents()); });
        while (m_answer.valid()) {
            if (m_answer.wait_for(100ms); m_program->handleSignals())
                m_stop.request_stop();
            followQuestion();
        }
        if (m_request.printsToStderr) // no summary will show them
            attempt([&] { announce(); });
        if (m_record)
            attempt([&] { m_record->write(contents()); });
        return {heading(), report(true), m_failure};
    }

private:
    using Clock = std::chrono::steady_clock;

    /// Keeps a failure for the end, since the program must not notice it.
    void attempt(const std::function<void()>& work)
    {
        try {
            work();
        } catch (const std::exception&) {
            m_failure = m_failure ? m_failure : std::current_exception();
        }
    }

    bool receive(int milliseconds)
    {
        try {
            return m_links.receive(
                milliseconds, m_program->descriptor(), [this](std::size_t probe, std::string_view message) {
                    m_hasChanged = true;
                    if (message.empty())
                        m_analysis.disconnect(probe);
                    else if (message == R"({"type": "check_plan"})")
                        answerAboutPlan(probe, true);
                    else if (message.starts_with(R"({"type": "plan_failure")"))
                        attempt([&] { throw badInput("{}", Json::parse(message).at("message").get<std::string>()); });
                    else if (m_analysis.take(probe, message) && m_request.planFor)
                        answerAboutPlan(probe, false);
                });
        } catch (const std::exception& error) {
            m_links.close();
            m_analysis.take(0, dumpJson({{"type", "failure"}, {"message", error.what()}}));
            return false;
        }
    }

    /// Sends the plan for the models so far. With `isFinal`, a rule that still matches nothing is an error.
    void answerAboutPlan(std::size_t probe, bool isFinal)
    {
        OrderedJson answer;
        try {
            const ModuleTree& tree = m_analysis.models().tree();
            const Plan whole = m_request.planFor(tree);
            if (isFinal) {
                resolve(whole, tree);
                checkNoAutocast(whole.noAutocast, tree);
            }
            if (whole.masterWeights || whole.lossScale != LossScale())
                m_analysis.addNote("The plan's loss scale and master weights are not applied, since they are the "
                                   "training loop's part.");
            m_plan = fittingPart(whole, tree);
            answer["plan"] = m_plan.toJson();
        } catch (const Error& error) {
            answer["error"] = error.what();
        }
        m_links.reply(probe, dumpJson(answer));
    }

    /// Announces the findings and the news that are new. Returns true if a finding waits for other ranks.
    bool announce()
    {
        const TrainingOutcome outcome = m_analysis.outcome();
        bool isWaiting = false;
        for (const Finding& finding : outcome.findings) {
            // Another rank may yet show where it began.
            const bool isMerged = m_analysis.stepsOfAllRanks() > finding.moment->step || outcome.program->ranks == 1 ||
                                  !outcome.program->isRunning;
            const std::string key =
                fmt::format("{} {} {} {}", infoOf(finding.kind).key, finding.limitStep ? finding.module : finding.op,
                            finding.source, severityName(finding.severity));
            const auto [seen, isNew] = m_firstSeen.try_emplace(key, Clock::now());
            isWaiting = isWaiting || (seen->second && !isMerged);
            if (!seen->second || (!isMerged && Clock::now() < *seen->second + 10s))
                continue;
            seen->second.reset();
            m_isUrgent = true;
            if (m_request.onFinding)
                m_request.onFinding(finding);
        }
        for (const std::string& news :
             {outcome.program->snapshot.empty() ? "" : "The snapshot is " + outcome.program->snapshot + '.',
              outcome.program->failure.empty()
                  ? ""
                  : "The probe has stopped, and the program runs on: " + outcome.program->failure}) {
            if (news.empty() || !m_firstSeen.try_emplace(news).second)
                continue;
            m_isUrgent = true;
            if (m_request.onNews)
                m_request.onNews(news);
        }
        return isWaiting;
    }

    /// Announces what is new, and writes the record if that is due.
    void look()
    {
        m_nextLook = Clock::now() + 250ms;
        followQuestion();
        if (!m_hasChanged)
            return;
        const bool isWaiting = announce();
        if (m_record && !m_record->isDue(m_isUrgent))
            return;
        if (m_record)
            m_record->startWriting(contents());
        m_hasChanged = isWaiting;
        m_isUrgent = false;
    }

    /// Has the engine run a snapshot that tells more than the probe has seen, and takes the result once it has come.
    void followQuestion()
    {
        if (const std::optional<WatchAnalysis::Question> question = m_analysis.takeQuestion())
            m_answer = std::async(std::launch::async, runSnapshot, *question, m_stop.get_token());
        if (!m_answer.valid() || m_answer.wait_for(0s) != std::future_status::ready)
            return;
        m_hasChanged = true;
        try {
            m_analysis.answer(m_answer.get());
        } catch (const Error& error) {
            m_analysis.addNote(
                fmt::format("A run of the snapshot would tell more, and did not succeed. {}", error.what()));
        }
    }

    Record::Heading heading() const
    {
        const std::string& title = m_analysis.title();
        return {title.empty() ? std::filesystem::path(m_request.command[0]).filename().string() : title,
                m_analysis.models().shared(), m_plan};
    }

    TrainingReport report(bool withEveryStep) const
    {
        TrainingReport report = m_analysis.report(withEveryStep);
        report.plan = m_plan;
        report.outcome.program->watcher = watcherName();
        return report;
    }

    GrowingRecord::Contents contents() const { return {heading(), report(false), m_analysis.history().rows()}; }

    const WatchRequest& m_request;
    WatchAnalysis m_analysis;
    Plan m_plan;
    ProbeLinks m_links;
    std::optional<GrowingRecord> m_record;
    std::optional<ForegroundProcess> m_program;
    std::exception_ptr m_failure;
    std::stop_source m_stop;
    std::future<RunReport> m_answer;

    Clock::time_point m_nextLook;
    bool m_hasChanged = false;
    bool m_isUrgent = false;
    /// When each finding or piece of news was first seen, or nothing once it has been announced.
    std::map<std::string, std::optional<Clock::time_point>> m_firstSeen;
};

} // namespace

WatchResult watchJob(const WatchRequest& request)
{
    if (std::error_code ignored; !std::filesystem::exists(probeFolder() / "libhalfwise-probe.so", ignored))
        throw systemFailure("This Halfwise was built without the probe, which 'watch' needs. Start it with ./run.");
    return Watch(request).run();
}

} // namespace halfwise
