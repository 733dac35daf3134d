#include "core/analysis/Forecast.h"

#include "core/base/Text.h"

#include <fmt/core.h>

#include <algorithm>

namespace halfwise {
namespace {

constexpr std::array kHalves{DType::Fp16, DType::Bf16};

const RangeCounts<std::uint64_t>& countsFor(DType dtype, const Statistics& values)
{
    return dtype == DType::Fp16 ? values.fp16 : values.bf16;
}

/// The share of the L2 norm that would flush to zero. Each value counts as the middle of its binade.
double vanishingShare(DType dtype, const Statistics& values)
{
    constexpr int kBias = 127;
    if (countsFor(dtype, values).flushed == 0)
        return 0;
    if (countsFor(dtype, values).flushed == values.finite() - values.zeros)
        return 1;
    double squares = 0;
    for (std::size_t bin = 1; bin < values.exponents.size(); ++bin) {
        const double middle = std::ldexp(1.5, static_cast<int>(bin) - kBias);
        if (middle < limitsOf(dtype).smallestSubnormal / 2)
            squares += static_cast<double>(values.exponents[bin]) * middle * middle;
    }
    return std::min(1.0, std::sqrt(squares / values.squares));
}

} // namespace

bool Forecast::isPossible(const Plan& plan, const Resolution& resolution)
{
    const auto isHalfInput = [](const auto& input) { return isHalf(input.second); };
    return !plan.autocast && resolution.formats.empty() &&
           std::none_of(resolution.modules.begin(), resolution.modules.end(), isHalf) &&
           std::none_of(resolution.tensors.begin(), resolution.tensors.end(), isHalf) &&
           std::none_of(resolution.inputs.begin(), resolution.inputs.end(), isHalfInput);
}

void Forecast::add(const MeasuredPass& pass, std::size_t batch)
{
    for (const DType dtype : kHalves)
        addFor(dtype, pass, batch);
}

void Forecast::addFor(DType dtype, const MeasuredPass& pass, std::size_t batch)
{
    // The trace in the half dtype shows which results the model's own code would keep in fp32.
    const Program narrow = Program::link(m_graph, batch, {{{"*", dtype}}}, true);
    const Counterparts counterparts = pass.program.counterpartsIn(narrow);
    std::vector<bool> lost(pass.program.slots.size());
    for (std::size_t index = 0; index < pass.steps.size(); ++index) {
        const Step& step = pass.program.steps[index];
        for (std::size_t i = 0; !step.operation && i < step.results.size(); ++i)
            lost[step.results[i]] = lost[step.operands[i]];
        if (!step.operation || !counterparts[index])
            continue;
        const Step& counterpart = narrow.steps[*counterparts[index]];
        if (!counterpart.retype && counterpart.operation->tracedDType.value_or(dtype) != dtype)
            continue;

        const Statistics& values = pass.steps[index].results;
        const std::uint64_t overflows = countsFor(dtype, values).overflow;
        const bool tooLarge = overflows > 0 && reachesBeyond(values, limitsOf(dtype).largest);
        const double share = vanishingShare(dtype, values);
        const bool tooSmall = share > kNotableFlushedShare;
        for (const std::size_t result : step.results)
            lost[result] = tooLarge || tooSmall;
        if (std::any_of(step.operands.begin(), step.operands.end(), [&](std::size_t slot) { return lost[slot]; }))
            continue;
        if (tooLarge)
            note(dtype, FindingKind::Overflow, step, index, overflows,
                 values.min > kMaskConstant ? values.absMax() : values.max);
        if (tooSmall)
            note(dtype, FindingKind::Underflow, step, index, countsFor(dtype, values).flushed, share);
    }
}

void Forecast::note(DType dtype, FindingKind kind, const Step& step, std::size_t index, std::uint64_t count,
                    double extreme)
{
    const std::string& module = m_graph.tree->modules()[step.module].path;
    auto entry = std::find_if(m_entries.begin(), m_entries.end(), [&](const Entry& known) {
        const Finding& finding = known.prediction.finding;
        return known.prediction.dtype == dtype && finding.kind == kind && finding.op == step.operatorName() &&
               finding.source == step.source;
    });
    if (entry == m_entries.end()) {
        const Finding finding{kind, Severity::Note,          module, std::string(step.operatorName()),
                              0,    std::string(step.source)};
        entry = m_entries.insert(entry, {{dtype, finding}, index});
        if (step.operation && step.operation->site)
            entry->prediction.finding.code = step.operation->site->text;
    }
    Finding& finding = entry->prediction.finding;
    finding.addModule(module);
    if (module == finding.module) {
        finding.count += count;
        entry->extreme = std::max(entry->extreme, extreme);
    }
}

std::vector<Prediction> Forecast::ofWeights(const ModuleTree& tree, const Progress& progress)
{
    std::vector<Prediction> predictions;
    for (std::size_t index = 0; index < tree.tensors().size(); ++index) {
        const StoredTensor& tensor = tree.tensors()[index];
        if (tensor.tiedTo || !isPlanDType(tensor.data.dtype))
            continue;
        progress.throwIfCancelled();
        const Statistics values = scanTensor(tensor.data);
        for (const DType dtype : kHalves) {
            if (const std::uint64_t count = countsFor(dtype, values).overflow; count > 0)
                predictions.push_back({dtype,
                                       {FindingKind::WeightOverflow,
                                        Severity::Note,
                                        tree.modules()[tree.ownerOf(index)].path,
                                        "cast",
                                        count,
                                        {},
                                        fmt::format("{} would not fit {}: it reaches {}.", tensor.name,
                                                    dtypeName(dtype), formatNumber(values.absMax()))}});
        }
    }
    return predictions;
}

std::vector<Prediction> Forecast::finish(std::vector<Prediction> predictions)
{
    std::stable_sort(m_entries.begin(), m_entries.end(),
                     [](const Entry& a, const Entry& b) { return a.step < b.step; });
    for (auto& [prediction, step, extreme] : m_entries) {
        Finding& finding = prediction.finding;
        const std::string_view name = dtypeName(prediction.dtype);
        finding.message =
            finding.kind == FindingKind::Overflow
                ? fmt::format("{} would overflow in {}: it reaches {}.", finding.op, name, formatNumber(extreme))
                : fmt::format("{} would lose about {}% of its norm in {}, to values that flush to zero.", finding.op,
                              formatNumber(extreme * 100, 2), name);
        finding.message += finding.alsoInSentence();
        predictions.push_back(std::move(prediction));
    }
    return predictions;
}

} // namespace halfwise
