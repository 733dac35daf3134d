#pragma once

#include "app/gui/Document.h"

#include <QWidget>

namespace halfwise {

/// A widget that holds `results`, and fades them while the document's run is stale. They still take the mouse.
QWidget* fadedWhenStale(Document& document, QWidget* results);

} // namespace halfwise
