#pragma once

#include "core/probe/StepPart.h"
#include "core/training/TrainingFindings.h"
#include "core/training/TrainingTotals.h"
#include "core/watch/FaultLog.h"
#include "core/watch/PeakGrowth.h"
#include "core/watch/ProgramModels.h"

namespace halfwise {

/// Turns the messages of a program's probes, one in each rank, into one training report. docs/formats.md lists the
/// messages.
class WatchAnalysis
{
public:
    /// A snapshot whose run would tell more than the probe has seen.
    struct Question {
        std::string snapshot;
        bool isAboutRefusal;
    };

    /// With `keepsEveryStep`, `report` can give every step's summary, however long the run.
    explicit WatchAnalysis(std::size_t every, bool keepsEveryStep = false);
    WatchAnalysis(const WatchAnalysis&) = delete;
    WatchAnalysis& operator=(const WatchAnalysis&) = delete;

    /// Takes a message of the probe with the number `probe`. Returns true if it has added a model.
    bool take(std::size_t probe, std::string_view message);
    void disconnect(std::size_t probe) { m_ranks.erase(probe); }
    void addNote(const std::string& note);
    /// Takes a run with no update for a failure, as trial training does.
    void requireUpdate() { m_faults.requireUpdate(); }
    /// Notes the end of the program. `signal` describes the one that killed it, if any.
    void finish(int exitStatus, const std::string& signal);

    /// Returns a question, once, if there is one.
    std::optional<Question> takeQuestion();
    void answer(const RunReport& runOfSnapshot);

    /// Returns the name of the program's script, or an empty text before any probe has spoken.
    const std::string& title() const { return m_title; }
    const ProgramModels& models() const { return m_models; }
    const StepHistory& history() const { return m_history; }
    /// Returns the number of steps that every running rank has finished.
    std::size_t stepsOfAllRanks() const;
    TrainingOutcome outcome() const;
    TrainingReport report(bool withEveryStep = false) const;

private:
    struct Rank {
        std::size_t number = 0;
        std::size_t firstStep = 0; ///< The steps of an earlier process of the program come before this one's.
        std::size_t steps = 0;
        bool trains = false;
        std::vector<std::size_t> modules; ///< The tree's index for each of the probe's.

        std::size_t moduleAt(std::int64_t index) const;
    };

    /// The sums over the ranks that have reported one step.
    struct OpenStep {
        StepSummary summary;
        double losses = 0;
        double ranks = 0;
        double gradientSquares = 0;
        double shardSquares = 0;
    };

    void greet(std::size_t probe, const Json& message);
    bool hasTrainingRank() const;
    /// Has a rank count its steps anew. The calls before a program's first training step, as in a check of its
    /// model, are dropped unless they have shown a fault, so that the steps have the program's own numbers.
    void beginTraining(Rank& rank);
    void addFault(const Rank& rank, const probe::Fault& fault);
    void addPart(Rank& rank, const probe::StepPart& part);
    void addSummary(std::size_t step, const probe::StepPart::Summary& part);
    StepDetail detailOf(const Rank& rank, const probe::StepPart& part) const;
    void judgeGradients(const Rank& rank, const probe::StepPart& part, const StepDetail& detail, std::size_t step);
    /// Adds to a finding what the run of its snapshot has shown.
    void complete(Finding& finding) const;

    ProgramModels m_models;
    Recipe m_recipe;
    TrainingFindings m_findings{m_models.tree(), m_recipe};
    TrainingTotals m_totals;
    ScaleAdvisor m_advisor;
    FaultLog m_faults;
    PeakGrowth m_growth;
    StepHistory m_history;
    std::optional<std::vector<StepSummary>> m_everyStep;

    std::map<std::size_t, Rank> m_ranks; ///< The running ranks, by their probes.
    std::map<std::size_t, OpenStep> m_openSteps;
    std::size_t m_steps = 0;
    std::size_t m_firstTrainingStep = 0;
    std::string m_title;
    TrainingOutcome m_outcome; ///< All but the findings and the totals.
    bool m_hasTrained = false;
    std::optional<Finding> m_refusal;
    bool m_hasAsked = false;
    std::vector<Finding> m_snapshotFindings;
};

} // namespace halfwise
