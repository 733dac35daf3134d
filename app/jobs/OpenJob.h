#pragma once

// The ways to open a model beside `Engine::open`.

#include "app/jobs/Job.h"
#include "app/sources/Project.h"

namespace halfwise {

/// Opens a project's model: on the project's engine if `project.runs`, and otherwise as a bare checkpoint.
OpenModel openProjectModel(Engines& engines, const Project& project, bool carriesPlan, const Progress& progress);

/// Captures a model again from its code or hub id, on the engine that opened it, in training mode if `train`.
OpenModel captureAgain(Engines& engines, const Model& model, bool train, const Progress& progress);

/// Opens a MODEL on this machine for an export. A checkpoint opens as bare weights, with no PyTorch, unless
/// `needsForwardPass` or the plan has rules that only its model can match.
OpenModel openToExport(const CaptureRequest& named, const Plan& plan, bool needsForwardPass, const Progress& progress);

/// Returns the settings under which a model runs. The snapshot of a program that ran on a CPU is exact, since the
/// stand-in for a GPU may not repeat its fault.
RunSettings settingsFor(const Model& model, RunSettings chosen);

} // namespace halfwise
