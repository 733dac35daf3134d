#pragma once

#include "app/gui/controllers/Controller.h"
#include "core/plan/Presets.h"

namespace halfwise {

/// Applies presets to the current plan, and loads and saves plan files.
class PlanController : public Controller
{
    Q_OBJECT

public:
    using Controller::Controller;

    void applyPreset(Preset preset);
    void load(const QString& path);
    void save(const QString& path);
};

} // namespace halfwise
