#pragma once

#include "app/gui/state/plan/PlanState.h"
#include "app/gui/tasks/JobQueue.h"
#include "core/checkpoint/WeightProfile.h"

namespace halfwise {

/// A count of weight values of one kind, such as those that overflow, with the tensors that hold them.
struct WeightTally {
    std::uint64_t values = 0;
    std::vector<Item> tensors;

    void add(std::size_t tensor, std::uint64_t count);
    /// Returns a phrase such as "3 values in fc.weight".
    QString describe(const ModelState& modelState) const;
};

/// What the current plan does to the weights scanned so far. Tied tensors count once.
struct WeightRisks {
    WeightTally overflows;
    WeightTally flushed;
    WeightTally nonFinite;   ///< The weights that are already inf or NaN in the checkpoint.
    WeightTally beyondHalf;  ///< The weights that a cast to fp16 would make infinite, whatever the plan says.
    WeightTally undecodable; ///< The quantised weights whose values Halfwise cannot read.
    bool changesAny = false;
};

/// Scans the open model's weights on a thread of its own, and keeps each tensor's statistics.
class WeightScan : public QObject
{
    Q_OBJECT

public:
    explicit WeightScan(const ModelState& modelState, const PlanState& plan, QObject* parent = nullptr);

    /// Starts gathering the weights' statistics, unless that has started or this computer cannot read the weights.
    void start();
    /// Stops the scan and the search for `damage`, and keeps the statistics so far. Only `resume` scans again.
    void stop();
    void resume();
    bool isStopped() const { return m_state == State::Stopped; }
    bool isFinished() const { return m_state == State::Finished; }
    bool isSeekingDamage() const { return m_damageJobs.isBusy(); }
    double fraction() const { return m_fraction; }
    /// Returns the error that stopped the scan of the weights, or "" if there was none.
    const QString& failure() const { return m_failure; }

    /// Returns a tensor's statistics, or null if the tensor is not scanned yet or no plan can change its dtype.
    const WeightProfile* of(std::size_t tensor) const;
    /// Returns the merged statistics of the scanned tensors in the item's subtree. Tied tensors count once.
    WeightProfile ofSubtree(Item item) const;
    WeightRisks risks() const;
    /// Returns a finding for each tensor that the current plan destroys. The first call for a plan starts looking for
    /// them and returns null, and `changed` is emitted once they are known.
    const std::vector<Finding>* damage();

signals:
    void changed();

private:
    enum class State { Idle, Running, Stopped, Finished };
    using Found = std::vector<std::pair<std::size_t, WeightProfile>>;

    void reset();
    void take(const Found& found);

    const ModelState& m_modelState;
    const PlanState& m_plan;
    State m_state = State::Idle;
    double m_fraction = 0;
    QString m_failure;
    std::vector<std::optional<WeightProfile>> m_profiles;
    std::vector<DType> m_damageDTypes; ///< Each tensor's planned dtype when `m_damage` was computed.
    std::optional<std::vector<Finding>> m_damage;
    JobQueue m_damageJobs;
    JobQueue m_jobs{15}; ///< Scans the weights at a low priority, so that it does not slow the engine.
};

} // namespace halfwise
