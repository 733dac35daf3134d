#pragma once

#include "app/gui/state/WindowState.h"

#include <QWidget>

namespace halfwise {

/// The Activations page, with the last run's ranges, lost values and losses.
class ActivationsPanel : public QWidget
{
    Q_OBJECT

public:
    explicit ActivationsPanel(WindowState& state, QWidget* parent = nullptr);
};

} // namespace halfwise
