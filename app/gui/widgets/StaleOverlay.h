#pragma once

#include "app/gui/state/RunState.h"

#include <QWidget>

namespace halfwise {

/// Wraps `results` in a widget that fades them while the last run is stale. Faded results still take the mouse.
QWidget* fadedWhenStale(const ModelState& modelState, const RunState& run, QWidget* results);
/// Lays out a page with `advice` above `results`, which fade while the run is stale. Returns the wrapped results.
QWidget* layOutResults(QWidget& page, const ModelState& modelState, const RunState& run, QWidget* advice,
                       QWidget* results);

} // namespace halfwise
