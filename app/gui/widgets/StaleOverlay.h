#pragma once

#include "app/gui/state/RunState.h"

#include <QWidget>

namespace halfwise {

/// Says whether a widget shows the partial results of a run in progress, or keeps the last run's until that ends.
enum class Preview { Shown, Ignored };

/// Wraps `results` in a widget that fades them while the last run is stale. Faded results still take the mouse.
QWidget* fadedWhenStale(const ModelState& modelState, const RunState& run, QWidget* results,
                        Preview preview = Preview::Shown);
/// Returns a new child of `parent` that fades what is beneath it whenever `faded` fades, or null if that never does.
QWidget* copyStaleOverlay(const QWidget& faded, QWidget& parent);
/// Lays out a page with `advice` above `results`, which fade while the run is stale. Returns the wrapped results.
QWidget* layOutResults(QWidget& page, const ModelState& modelState, const RunState& run, QWidget* advice,
                       QWidget* results);

} // namespace halfwise
