#pragma once

#include "core/analysis/ChoiceAnalysis.h"
#include "core/analysis/FixAdvisor.h"
#include "core/analysis/ModuleFigures.h"
#include "core/analysis/PrecisionLoss.h"
#include "core/analysis/RoundedInputs.h"

namespace halfwise {

/// Turns measurements into a report's modules and findings. It names causes, and not what follows from them.
class Analysis
{
public:
    /// Runs the batch again, and returns each operation's distance from the reference within these calls, by step.
    using ErrorsWithin = std::function<std::map<std::size_t, double>(const std::vector<LossyCall>&)>;

    /// `weightOverflows` holds, for each of the tree's tensors, the finite values that its conversion made infinite.
    Analysis(const ModuleTree& tree, const Resolution& resolution, std::vector<std::uint64_t> weightOverflows);

    /// `harmless` holds the overflowing calls whose results are right all the same.
    void add(const MeasuredPass& pass, const std::set<std::size_t>& harmless, const ErrorsWithin& errorsWithin,
             const ErrorsFromInput& errorsFromInput = {});
    void finish(RunReport& report);

    /// The part of `add` that fills the figures of the modules and the outputs, and what those are so far.
    void measure(const MeasuredPass& pass);
    std::vector<ModuleReport> modules() const { return m_figures.modules(); }
    std::vector<OutputReport> outputs() const { return m_outputs.outputs(); }

private:
    struct Entry {
        Finding finding;
        std::size_t step = 0;
        DType dtype = DType::Fp32;
        double extreme = 0; ///< the largest magnitude of an overflow, or the largest error of a loss of precision
    };

    void addWeightOverflow(std::size_t tensor, std::size_t step, std::string_view source);
    /// True if the step's results are spoilt.
    bool addOverflow(const MeasuredPass& pass, std::size_t index, bool inherited, bool harmless);
    bool addNan(const MeasuredPass& pass, std::size_t index);
    /// True if one of them accounts for an error in the step's results.
    bool addWarnings(const MeasuredPass& pass, std::size_t index, bool inherited);
    /// What goes wrong with finite values. `explained` holds the steps whose error a finding already accounts for.
    void addFiniteDamage(const MeasuredPass& pass, std::vector<bool> explained, const std::vector<bool>& spoilt,
                         std::vector<Symptom> symptoms, const ErrorsWithin& errorsWithin,
                         const ErrorsFromInput& errorsFromInput);
    void addPrecisionLoss(const MeasuredPass& pass, const LossyCall& call, std::size_t blamed);
    void addRoundedInput(const MeasuredPass& pass, const RoundedInput& input);
    /// Puts the names of the inputs at fault into an overflow or underflow of the cast on entering the model.
    void nameInputs(const MeasuredPass& pass, std::size_t index, Finding& finding) const;
    /// For inf and NaN at the end of the pass that no step's finding accounts for.
    void addInvalidOutputs(const MeasuredPass& pass);
    void addChoices();
    bool hasError() const;
    const std::string& pathOf(std::size_t module) const { return m_tree.modules()[module].path; }
    /// With `spreads`, the same line's finding in an earlier module takes this module in.
    Entry& entryFor(FindingKind kind, Severity severity, const Step& step, std::size_t index, std::uint64_t count,
                    bool spreads);
    FixAdvisor advisor(const MeasuredPass& pass) const { return {m_tree, m_resolution, pass}; }

    const ModuleTree& m_tree;
    const Resolution& m_resolution;
    std::vector<std::uint64_t> m_weightOverflows;
    std::set<std::size_t> m_reportedWeights;
    ModuleFigures m_figures;
    OutputAnalysis m_outputs;
    ChoiceAnalysis m_choices;
    std::set<std::string> m_explainedOutputs; ///< the integer ones whose change a finding accounts for
    std::vector<Entry> m_entries;
    std::vector<PlanRepair> m_repairs;
};

} // namespace halfwise
