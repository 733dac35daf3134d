#pragma once

#include "app/gui/controllers/PlanController.h"

#include <QComboBox>

namespace halfwise {

/// Shows and sets how the plan rounds to low-bit formats: to nearest, or by GPTQ on samples that it names. If the model
/// has other samples than the plan's GPTQ, a third entry calibrates on those.
class RoundingBox : public QComboBox
{
    Q_OBJECT

public:
    RoundingBox(const ModelState& modelState, const PlanState& plan, PlanController& controller);

private:
    void refresh();

    const PlanState& m_plan;
    const PlanController& m_controller;
};

} // namespace halfwise
