#pragma once

#include "core/analysis/Forecast.h"
#include "core/engine/device/Devices.h"
#include "core/engine/measure/Choices.h"
#include "core/engine/memory/BoundaryRecord.h"

namespace halfwise {

/// One batch's pass in the reference's dtype, as far as a run needs it afterwards.
struct ReferenceResult {
    Program program;
    PassMeasurement steps;
    std::vector<at::Tensor> outputs;
    std::optional<double> loss;
    std::unique_ptr<BoundaryRecord> boundaries; ///< with these, it can take the place of the pass
    Choices choices;
};

/// What the runs of one graph keep for each other within one budget: converted weights, and the reference's passes.
class RunCache
{
public:
    /// Forgets whatever does not serve such a run.
    void prepare(const Graph& graph, const Workplace& place, const RunOptions& options);
    /// Lets go of everything, and keeps nothing from now on. False if that was so already.
    bool giveUp();
    bool hasGivenUp() const { return m_hasGivenUp; }
    /// Keeps things again from the next run on.
    void resume();

    /// It takes a scan of all weights, once.
    const std::vector<Prediction>& weightForecast(const Progress& progress);
    WeightStore& weights() { return *m_weights; }
    /// Null if none is kept.
    std::shared_ptr<ReferenceResult> reference(std::size_t batch) const;
    /// The references may fill half of the budget.
    std::unique_ptr<BoundaryRecord> newRecord();
    /// Keeps the result if its record is whole, and otherwise drops its tensors.
    void offer(std::size_t batch, const std::shared_ptr<ReferenceResult>& result);

private:
    using Setting = std::tuple<const Graph*, at::Device, Imitation>;

    std::optional<Setting> m_setting;
    bool m_hasGivenUp = false;
    const Graph* m_graph = nullptr;
    std::optional<std::vector<Prediction>> m_weightForecast;
    std::unique_ptr<WeightStore> m_weights;
    DType m_referenceDType = DType::Fp32;
    std::map<std::size_t, std::shared_ptr<ReferenceResult>> m_references; ///< by batch
};

} // namespace halfwise
