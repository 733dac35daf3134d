#pragma once

#include "app/gui/state/SettingsState.h"
#include "app/gui/state/plan/PlanState.h"
#include "app/jobs/LowBitJobs.h"

namespace halfwise {

/// The last estimate of the harm that each low-bit format would do to each linear layer of the open model.
class HarmState : public QObject
{
    Q_OBJECT

public:
    HarmState(const ModelState& modelState, const PlanState& plan, const SettingsState& settings)
        : m_modelState(modelState), m_plan(plan), m_settings(settings)
    {
    }

    /// Returns null before the first estimate.
    const HarmReport* report() const { return m_result ? &m_result->report : nullptr; }
    /// Returns a sentence on why the estimate should be made again, or "" if it holds.
    QString staleness() const;

    /// Returns the module of one of the report's layers.
    std::size_t moduleOf(std::size_t layer) const { return m_modules.at(layer); }
    /// Returns the report's layers in a module's subtree.
    std::vector<std::size_t> layersIn(std::size_t module) const;
    /// Returns the layer in a module's subtree with the largest share of any format's harm, if it has layers.
    std::optional<std::size_t> worstLayerIn(std::size_t module) const;
    /// Returns the place among the report's formats of the one that the current plan gives a layer, if it is there.
    std::optional<std::size_t> plannedFormatOf(std::size_t layer) const;
    /// Returns the estimated harm of the current plan, or nothing unless it has formats and the report has them all.
    std::optional<double> plannedHarm() const;

    void setResult(HarmResult result);
    void reset();

signals:
    void changed();

private:
    const ModelState& m_modelState;
    const PlanState& m_plan;
    const SettingsState& m_settings;
    std::unique_ptr<const HarmResult> m_result;
    std::vector<std::size_t> m_modules; ///< By layer.
    std::vector<double> m_shares;       ///< By layer, its largest share of any format's harm.
};

} // namespace halfwise
