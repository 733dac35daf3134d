#pragma once

// Which samples GPTQ is calibrated on.

#include "app/sources/Capture.h"
#include "core/plan/Plan.h"
#include "core/plan/tree/ModuleTree.h"

namespace halfwise {

/// Returns the samples that the model was opened with. A text model that was given none gets the built-in text, since
/// its usual few sentences would not do.
Calibration calibrationOn(const Model& model, const ModuleTree& tree);

/// Returns the request that opens the model with a calibration's samples, or nothing if it has those already or has no
/// source to take others.
std::optional<CaptureRequest> requestToCalibrate(const Model& model, const Calibration& calibration);

} // namespace halfwise
