#pragma once

#include "core/diagram/DiagramLayout.h"

namespace halfwise {

/// Breaks a flow that is wider than `room` into lines, as a text is broken, if it then fits. A break lies where a
/// single edge leads on, which is not on the lit path. That edge winds back to the start of the next line.
void wrapToFit(const Diagram& diagram, DiagramLayout& layout, const DiagramBox& room);

} // namespace halfwise
