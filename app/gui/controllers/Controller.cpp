#include "app/gui/controllers/Controller.h"

#include "app/jobs/LowBitJobs.h"

namespace halfwise {

void Controller::calibrateOnce(const JobInput& input, const RunSettings& settings, const Progress& progress)
{
    if (!input.plan.needsCalibration() || !input.plan.calibration || !input.plan.calibration->digest.empty())
        return;
    post([this, stop = progress.stop, found = calibratedPlan(m_engines, input, settings, progress).calibration] {
        if (found && !stop.stop_requested())
            m_state.plan.completeCalibration(*found);
    });
}

} // namespace halfwise
