#pragma once

#include "core/analysis/MeasuredPass.h"
#include "core/base/Progress.h"
#include "core/report/RunReport.h"

namespace halfwise {

/// From a run in fp32 or fp64, where values would first overflow or vanish if the whole model were in a half dtype.
class Forecast
{
public:
    explicit Forecast(const Graph& graph) : m_graph(graph) {}

    /// Whether a run under this plan measures the true values everywhere.
    static bool isPossible(const Plan& plan, const Resolution& resolution);

    void add(const MeasuredPass& pass, std::size_t batch);
    static std::vector<Prediction> ofWeights(const ModuleTree& tree, const Progress& progress);
    /// Adds its own to those of the weights.
    std::vector<Prediction> finish(std::vector<Prediction> predictions);

private:
    struct Entry {
        Prediction prediction;
        std::size_t step = 0;
        double extreme = 0; ///< the largest magnitude, or the largest share of a norm that is lost
    };

    void addFor(DType dtype, const MeasuredPass& pass, std::size_t batch);
    void note(DType dtype, FindingKind kind, const Step& step, std::size_t index, std::uint64_t count, double extreme);

    const Graph& m_graph;
    std::vector<Entry> m_entries;
};

} // namespace halfwise
