#pragma once

#include "app/gui/controllers/opening/AttachController.h"
#include "app/sources/ScratchFile.h"

namespace halfwise {

/// Chooses the open model's data, and evaluates plans on it.
class QualityController : public Controller
{
    Q_OBJECT

public:
    QualityController(const Context& context, AttachController& attaching, RunController& runs);

    /// Reads the samples that `wanted` names. If they are usable and not the open model's, captures it with them.
    void useData(const CaptureRequest& wanted);
    /// Evaluates the current plan by the window's measure. What is known so far shows at once, and outlasts a stop.
    void evaluate();
    /// Runs the current plan watched on one sample, or with no sample on the usual spread. The evaluation stays.
    void watch(std::optional<std::uint64_t> sample);
    /// Hands a sample's sound to the desktop's player.
    void play(const SamplePreview& sample);

private:
    AttachController& m_attaching;
    RunController& m_runs;
    std::optional<ScratchFile> m_sound; ///< The file that was played last. Only file tasks use it.
};

} // namespace halfwise
