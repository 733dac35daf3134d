#pragma once

#include "core/analysis/MeasuredPass.h"
#include "core/base/Progress.h"
#include "core/report/RunReport.h"

namespace halfwise {

/// Predicts, from a run in fp32 or fp64, where values would first overflow or vanish with the whole model in fp16 or
/// bf16.
class Forecast
{
public:
    explicit Forecast(const Graph& graph) : m_graph(graph) {}

    /// Returns true if a run of this plan can give a forecast: the plan has no half dtype and no autocast.
    static bool isPossible(const Plan& plan, const Resolution& resolution);

    void add(const MeasuredPass& pass, std::size_t batch);
    static std::vector<Prediction> ofWeights(const ModuleTree& tree, const Progress& progress);
    /// Returns `predictions`, which are those for the weights, followed by the predictions from all added passes.
    std::vector<Prediction> finish(std::vector<Prediction> predictions);

private:
    struct Entry {
        Prediction prediction;
        std::size_t step = 0;
        double extreme = 0; ///< The largest overflowing magnitude or, for an underflow, share of the L2 norm lost.
    };

    void addFor(DType dtype, const MeasuredPass& pass, std::size_t batch);
    void note(DType dtype, FindingKind kind, const Step& step, std::size_t index, std::uint64_t count, double extreme);

    const Graph& m_graph;
    std::vector<Entry> m_entries;
};

} // namespace halfwise
