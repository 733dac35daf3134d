#include "core/search/BudgetSearch.h"

#include "core/base/Text.h"
#include "core/checkpoint/lowbit/PackedLayout.h"
#include "core/export/CompressedFolder.h"
#include "core/export/PackingLimits.h"
#include "core/plan/Runtimes.h"
#include "core/plan/Totals.h"
#include "core/plan/edits/Edit.h"
#include "core/plan/edits/Pins.h"
#include "core/search/FormatChoice.h"

#include <algorithm>

namespace halfwise {
namespace {

/// A single format is run if its estimate is within this factor of the best one's, since estimates are rough.
constexpr double kDoubtOfEstimates = 1.6;
constexpr std::size_t kMostSingleFormats = 3;
constexpr int kFrontierPoints = 12;

/// Returns the rules that put the whole model in the one dtype that a compressed folder has.
std::vector<Rule> baseRulesFor(const ModuleTree& tree, const Plan& start, const LowBitBudget& budget)
{
    const Resolution stored = resolve({}, tree);
    const DType own = stored.dtypeOf(ModuleTree::kRoot);
    std::vector<LowBitFormat> formats = formatsAmong(budget.formats);
    const Pinned pinned = Pinned::by(start.pins, tree);
    for (const auto& [weight, quantisation] : resolve(start, tree).formats) {
        if (pinned.tensors[weight])
            formats.push_back(quantisation.format);
    }
    const bool needsBf16 = std::ranges::any_of(formats, &LowBitFormat::unpacksToBf16);
    const DType dtype = budget.dtype.value_or(isHalf(own) && !needsBf16 ? own : DType::Bf16);
    if (needsBf16 && dtype != DType::Bf16)
        throw badInput("MX and NVFP4 load only in bf16. Leave out --target, or those formats.");
    if (std::ranges::count(stored.modules, dtype) == std::ssize(stored.modules))
        return {};
    // transformers computes the buffers that no file holds in the dtype that they have here, whatever the model's is.
    Edits kept;
    for (std::size_t tensor = 0; tensor < tree.tensors().size(); ++tensor) {
        if (!tree.tensors()[tensor].persistent && tree.isConvertible(tensor) && stored.tensors[tensor] != dtype)
            kept.insert({Edit::Reach::Tensor, stored.tensors[tensor], tree.tensors()[tensor].name});
    }
    return withFix(Plan::uniform(dtype), fixOf(kept)).rules;
}

class BudgetSearch
{
public:
    BudgetSearch(const ModuleTree& tree, const Plan& start, const SearchOptions& options, BudgetEvaluator& evaluator)
        : m_tree(tree), m_start(start), m_evaluator(evaluator),
          m_budget(options.goal.maxBytes.value()), m_base{baseRulesFor(tree, start, options.goal.budget.value())},
          m_formats(formatsAmong(options.goal.budget.value().formats)), m_limits(tree.checkpoint()),
          m_hasExport(hasCompressedExport(tree.checkpoint()))
    {
        m_report.options = options;
        m_limits.checkModel();
        if (m_formats.empty()) {
            m_formats = formatsToSearch(tree);
            if (m_limits.any())
                m_formats.push_back(LowBitFormat::parse("fp8_channel"));
        }
        if (m_limits.any())
            m_report.notes.emplace_back("transformers cannot load some of this model's layers if they are packed, so "
                                        "those take only fp8, mxfp8 or int8+a.");
        findUnits();
    }

    SearchReport run(const CandidateListener& listener)
    {
        Choice smallest;
        for (const Unit& unit : m_units)
            smallest.push_back(std::ranges::min(unit.options, {}, &Option::bytes));
        if (bytesOf(smallest) > m_budget) {
            m_report.tried.emplace_back(candidateFor(smallest)).estimate.reset();
            m_report.best = 0;
            return std::move(m_report);
        }

        addEstimates();
        std::vector<Candidate> candidates = proposals();
        std::vector<Plan> plans;
        for (const Candidate& candidate : candidates)
            plans.push_back({.rules = candidate.rules, .rounding = m_start.rounding});
        const std::string digest = m_evaluator.prepare(plans);
        addFrontier(bytesOf(smallest));
        for (std::vector<Candidate>* list : {&candidates, &m_report.frontier}) {
            for (Candidate& candidate : *list)
                candidate.calibrateOn(m_start, digest);
        }
        for (std::size_t index = 0; index < plans.size(); ++index) {
            PlanEvaluator::Outcome outcome = m_evaluator.run(plans[index]);
            Candidate& candidate = m_report.tried.emplace_back(std::move(candidates[index]));
            candidate.batches = std::move(outcome.batches);
            candidate.repairs = std::move(outcome.repairs);
            if (listener)
                listener(candidate);
        }
        const auto rank = [&](const Candidate& one) { return std::pair(!m_report.passesGoal(one), one.harm()); };
        m_report.best = std::ranges::min_element(m_report.tried, {}, rank) - m_report.tried.begin();
        m_report.met = m_report.passesGoal(m_report.chosen());
        m_report.passes = m_evaluator.passes();
        return std::move(m_report);
    }

private:
    struct Option : LayerOption {
        std::optional<LowBitFormat> format; ///< Absent for the layers' own dtype.
    };

    /// The weights that get one format together.
    struct Unit {
        std::vector<std::size_t> weights;
        std::vector<Option> options;
    };

    using Choice = std::vector<Option>; ///< by unit

    void findUnits()
    {
        const Resolution base = resolve(m_base, m_tree);
        std::map<std::size_t, std::uint64_t> copies;
        for (const ExportedTensor& tensor : exportedTensors(m_tree, base)) {
            m_otherBytes += tensor.byteCount();
            if (tensor.identity)
                ++copies[*tensor.identity];
        }
        std::vector<std::size_t> weights;
        for (const LinearLayer& layer : linearLayersOf(m_tree)) {
            if (layer.weight && copies.contains(*layer.weight))
                weights.push_back(*layer.weight);
        }
        const Resolution start = resolve(m_start, m_tree);
        const Pinned pinned = Pinned::by(m_start.pins, m_tree);
        bool hasChoice = false;
        for (std::vector<std::size_t>& group : joinedWeights(m_tree, weights)) {
            const auto optionFor = [&](std::optional<LowBitFormat> format) {
                Option option{{0, 0}, format};
                for (const std::size_t weight : group) {
                    const TensorData& data = m_tree.tensors()[weight].data;
                    option.bytes +=
                        copies[weight] * (format ? packedByteCount(*format, base.tensors[weight], data.shape)
                                                 : byteSize(base.tensors[weight], data.count()));
                }
                return option;
            };
            std::vector options{optionFor({})};
            m_otherBytes -= options[0].bytes;
            const auto pin = std::ranges::find_if(group, [&](std::size_t weight) { return pinned.tensors[weight]; });
            if (pin != group.end()) {
                const std::optional<LowBitFormat> format = start.precisionOfTensor(m_tree, *pin).format();
                for (std::size_t index = 0; format && index < group.size(); ++index)
                    m_limits.check(pathOf(group[index]), *format);
                options = {optionFor(format)};
            }
            for (std::size_t index = 0; pin == group.end() && index < m_formats.size(); ++index) {
                if (std::ranges::all_of(group, [&](std::size_t weight) { return fits(m_formats[index], weight); }))
                    options.push_back(optionFor(m_formats[index]));
            }
            hasChoice = hasChoice || options.size() > 1 || pin != group.end();
            m_units.push_back({std::move(group), std::move(options)});
        }
        if (hasChoice)
            return;
        // One of these throws with the reason.
        for (const auto& [weight, quantisation] : resolve({{{"*", m_formats[0]}}}, m_tree).formats)
            m_limits.check(pathOf(weight), quantisation.format);
    }

    bool fits(const LowBitFormat& format, std::size_t weight) const
    {
        return format.fits(static_cast<std::uint64_t>(m_tree.tensors()[weight].data.shape[1])) &&
               m_limits.allows(pathOf(weight), format);
    }

    const std::string& pathOf(std::size_t weight) const { return m_tree.modules()[m_tree.ownerOf(weight)].path; }

    void addEstimates()
    {
        std::vector<LowBitFormat> formats = m_formats;
        for (const Unit& unit : m_units) {
            if (const auto& pinned = unit.options[0].format; pinned && std::ranges::count(formats, *pinned) == 0)
                formats.push_back(*pinned);
        }
        const HarmReport harm = m_evaluator.estimate(m_base, formats);
        m_report.notes.insert(m_report.notes.end(), harm.notes.begin(), harm.notes.end());
        m_isDivergence = harm.isDivergence;
        std::map<std::string_view, const LayerHarm*> layers;
        for (const LayerHarm& layer : harm.layers)
            layers[layer.path] = &layer;
        for (Unit& unit : m_units) {
            for (Option& option : unit.options) {
                const auto column =
                    static_cast<std::size_t>(std::ranges::find(formats, option.format) - formats.begin());
                for (std::size_t index = 0; option.format && index < unit.weights.size(); ++index)
                    option.harm += harmOf(*layers.at(pathOf(unit.weights[index])), column, harm);
            }
        }
    }

    /// A layer that the samples never call may still matter, so it counts like the mean one with its weights' error.
    static double harmOf(const LayerHarm& layer, std::size_t format, const HarmReport& report)
    {
        const std::optional<FormatEffect>& effect = layer.effects[format];
        if (!effect || layer.inputPeaks)
            return effect ? effect->harm : HUGE_VAL;
        double harm = 0;
        double squares = 0;
        for (const LayerHarm& other : report.layers) {
            if (const std::optional<FormatEffect>& known = other.effects[format]; known && other.inputPeaks) {
                harm += known->harm;
                squares += known->weights.error * known->weights.error;
            }
        }
        return effect->weights.error * effect->weights.error * (squares > 0 ? harm / squares : 1);
    }

    std::uint64_t bytesOf(const Choice& choice) const
    {
        std::uint64_t bytes = m_otherBytes;
        for (const Option& option : choice)
            bytes += option.bytes;
        return bytes;
    }

    /// Returns the best choice by the estimates. A pinned unit keeps its format, accepted or not.
    std::optional<Choice> bestWithin(std::uint64_t budget, bool (*accepts)(const LowBitFormat&) = nullptr) const
    {
        std::vector<std::vector<Option>> allowed;
        std::vector<std::vector<LayerOption>> layers;
        for (const Unit& unit : m_units) {
            std::vector<Option>& options = allowed.emplace_back(unit.options);
            if (accepts && options.size() > 1)
                std::erase_if(options, [&](const Option& option) { return option.format && !accepts(*option.format); });
            layers.emplace_back(options.begin(), options.end());
        }
        const auto indices = chooseWithinBudget(layers, budget - m_otherBytes);
        Choice choice;
        for (std::size_t unit = 0; indices && unit < allowed.size(); ++unit)
            choice.push_back(allowed[unit][(*indices)[unit]]);
        return indices ? std::optional(choice) : std::nullopt;
    }

    Candidate candidateFor(const Choice& choice) const
    {
        Candidate candidate{.rules = m_base.rules, .bytes = bytesOf(choice)};
        std::map<std::optional<LowBitFormat>, std::size_t> counts;
        double harm = 0;
        for (std::size_t unit = 0; unit < choice.size(); ++unit) {
            counts[choice[unit].format] += m_units[unit].weights.size();
            harm += choice[unit].harm;
        }
        candidate.estimate = m_isDivergence ? harm : std::sqrt(harm);
        // One rule covers the commonest format, unless that would reach a layer which has to go without.
        const auto reachable =
            std::ranges::count_if(linearLayersOf(m_tree), [](const auto& layer) { return layer.weight.has_value(); });
        std::size_t covered = 0;
        for (const auto& [format, count] : counts)
            covered += format ? count : 0;
        const auto commonest = std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
        const bool coversAll = covered > 0 && std::cmp_equal(covered, reachable);
        if (coversAll)
            candidate.rules.push_back({"*", commonest->first.value()});
        Edits edits;
        for (std::size_t unit = 0; unit < choice.size(); ++unit) {
            const std::optional<LowBitFormat>& format = choice[unit].format;
            for (std::size_t index = 0;
                 format && !(coversAll && format == commonest->first) && index < m_units[unit].weights.size(); ++index)
                edits.insert({Edit::Reach::Subtree, *format, pathOf(m_units[unit].weights[index])});
        }
        std::ranges::copy(fixOf(edits).rules, std::back_inserter(candidate.rules));

        const Resolution resolution = resolve({candidate.rules}, m_tree);
        candidate.formats = sumOfAll(m_tree, resolution).quantisedBytes;
        if (m_hasExport)
            candidate.runtimes = runtimesFor(m_tree, resolution);
        if (candidate.formats.empty())
            candidate.plain = resolution.dtypeOf(ModuleTree::kRoot);
        return candidate;
    }

    /// Returns the plans to run: the best by the estimates, the best for older servers, and the best single formats.
    std::vector<Candidate> proposals() const
    {
        std::vector<Candidate> singles;
        for (const LowBitFormat& format : m_formats) {
            Choice choice;
            for (const Unit& unit : m_units) {
                const auto own = std::ranges::find(unit.options, format, &Option::format);
                choice.push_back(own == unit.options.end() ? unit.options[0] : *own);
            }
            if (bytesOf(choice) > m_budget)
                continue;
            Candidate& single = singles.emplace_back(candidateFor(choice));
            single.plain = single.plain.value_or(format);
        }
        std::ranges::stable_sort(singles, {}, &Candidate::estimate);
        singles.resize(std::min(singles.size(), kMostSingleFormats));
        while (!singles.empty() && singles.back().estimate > kDoubtOfEstimates * singles[0].estimate.value_or(0))
            singles.pop_back();

        std::vector<Candidate> candidates;
        for (const auto accepts : {static_cast<bool (*)(const LowBitFormat&)>(nullptr), isServedByOlderVllm}) {
            const std::optional<Choice> choice = bestWithin(m_budget, accepts);
            Candidate candidate = choice ? candidateFor(*choice) : Candidate();
            if (choice && std::ranges::count(candidates, candidate.rules, &Candidate::rules) == 0 &&
                std::ranges::count(singles, candidate.rules, &Candidate::rules) == 0)
                candidates.push_back(std::move(candidate));
        }
        std::ranges::move(singles, std::back_inserter(candidates));
        return candidates;
    }

    /// Lists the best plans for other budgets, from the smallest size to that with the widest format everywhere.
    void addFrontier(std::uint64_t least)
    {
        Choice widest;
        const auto quantisedBytes = [](const Option& option) { return option.format ? option.bytes : 0; };
        for (const Unit& unit : m_units)
            widest.push_back(std::ranges::max(unit.options, {}, quantisedBytes));
        const std::uint64_t range = std::max(bytesOf(widest), least) - least;
        for (int point = 0; point < kFrontierPoints; ++point) {
            Candidate candidate = candidateFor(bestWithin(least + range * point / (kFrontierPoints - 1)).value());
            if (m_report.frontier.empty() || m_report.frontier.back().rules != candidate.rules)
                m_report.frontier.push_back(std::move(candidate));
        }
    }

    const ModuleTree& m_tree;
    const Plan& m_start;
    BudgetEvaluator& m_evaluator;
    std::uint64_t m_budget;
    Plan m_base;
    std::vector<LowBitFormat> m_formats;
    PackingLimits m_limits;
    bool m_hasExport;
    std::vector<Unit> m_units;
    std::uint64_t m_otherBytes = 0; ///< The size of the exported tensors that are in no unit.
    bool m_isDivergence = true;
    SearchReport m_report;
};

} // namespace

SearchReport searchWithinBudget(const ModuleTree& tree, const Plan& start, const SearchOptions& options,
                                BudgetEvaluator& evaluator, const CandidateListener& listener)
{
    return BudgetSearch(tree, start, options, evaluator).run(listener);
}

} // namespace halfwise
