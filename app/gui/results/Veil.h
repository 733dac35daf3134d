#pragma once

#include "app/gui/Document.h"

#include <QWidget>

namespace halfwise {

/// A widget that holds `results`, and fades them while the document's run is stale. They still take the mouse.
QWidget* fadedWhenStale(Document& document, QWidget* results);
/// Fills the page with the advice and, beneath it, such a widget, which it returns.
QWidget* layOutResults(QWidget& page, Document& document, QWidget* advice, QWidget* results);

} // namespace halfwise
