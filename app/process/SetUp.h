#pragma once

// Finishes the set-up of Halfwise's larger parts, which ./run leaves until they are needed.

#include "core/base/Progress.h"

namespace halfwise {

/// `Engine` stands for halfwise-engine, halfwise-python with its packages, and the first example's capture.
enum class Part { Window, Probe, Engine };

/// Says whether PyTorch downloads while another part compiles, because the engine will be needed next.
enum class Prefetch { Nothing, PyTorch };

/// Returns true if the part is missing or out of date, and `provide` would set it up. Only a checkout has such parts.
bool isPending(Part part);
/// Returns true if this build has an engine, or can set one up.
bool hasEngine();
/// Returns true while a thread of this process is setting a part up.
bool isSettingUp();

/// Returns once the part can be used, which for a pending part may take minutes. Call it before each use, from any
/// thread: a second caller follows the progress of the first. Throws if the set-up fails or is cancelled, and the next
/// call goes on from there.
void provide(Part part, const Progress& progress, Prefetch prefetch = Prefetch::Nothing);

/// Returns true if Halfwise is installed as a package and finds no PyTorch. It starts Python to find out.
bool lacksPyTorch(const Progress& progress);
/// Puts an installed package's PyTorch into the user's cache. This downloads gigabytes, so the user must have asked.
void installPyTorch(const Progress& progress);

} // namespace halfwise
