#include "app/gui/widgets/RoundingBox.h"

#include "app/gui/widgets/Style.h"

#include <QAbstractItemView>

namespace halfwise {

RoundingBox::RoundingBox(const ModelState& modelState, const PlanState& plan, PlanController& controller)
    : m_plan(plan), m_controller(controller)
{
    setAccessibleName(tr("Rounding"));
    setFixedWidth(fontMetrics().horizontalAdvance("GPTQ on the built-in text") + fontMetrics().height() * 2);
    setEnabled(false);
    connect(this, &QComboBox::activated, this, [this, &controller](int index) {
        if (const QVariant rounding = itemData(index); rounding.isValid())
            controller.setRounding(static_cast<Rounding>(rounding.toInt()));
        refresh();
    });
    connect(&modelState, &ModelState::opened, this, &RoundingBox::refresh);
    connect(&controller, &PlanController::samplesChanged, this, &RoundingBox::refresh);
    connect(&plan, &PlanState::changed, this, &RoundingBox::refresh);
}

void RoundingBox::refresh()
{
    const Plan& plan = m_plan.current();
    const std::optional<Calibration>& present = m_controller.presentSamples();
    const Calibration used = plan.calibration.value_or(present.value_or(Calibration()));
    const bool isGptq = plan.rounding == Rounding::Gptq;
    const bool hasOtherSamples = isGptq && (!present || used.options != present->options);
    clear();
    addItem(tr("nearest"), static_cast<int>(Rounding::Nearest));
    if (hasOtherSamples)
        addItem(tr("GPTQ on %1").arg(qt(used.label())));
    if (present)
        addItem((hasOtherSamples ? tr("Recalibrate on %1") : tr("GPTQ on %1")).arg(qt(present->label())),
                static_cast<int>(Rounding::Gptq));
    setCurrentIndex(isGptq ? 1 : 0);
    view()->setMinimumWidth(view()->sizeHintForColumn(0) + fontMetrics().height());
    setEnabled(count() > 1);
    setToolTip(plainToolTip({currentText().toStdString(),
                             "How weights get their codes in a low-bit format. GPTQ makes up for each rounding with "
                             "the weights not yet rounded, judging by samples. It takes longer, and does less harm at "
                             "the same size."}));
}

} // namespace halfwise
