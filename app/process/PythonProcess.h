#pragma once

#include "app/process/ChildProcess.h"

namespace halfwise {

/// Starts Halfwise's Python worker for one request, in the interpreter that the request names under "python", and
/// returns the result.
Json askPython(const OrderedJson& request, const Progress& progress, const PartListener& onPart = {});

} // namespace halfwise
