#pragma once

#include "app/gui/state/PlanState.h"
#include "app/gui/state/SettingsState.h"

#include <QBoxLayout>

namespace halfwise {

/// The toolbar's controls for the plan's autocast and for the run settings. Each row of `kSettingOptions` gets a
/// check box, a list of its choices or a field, so a new setting needs no change to the window.
class SettingsBar : public QWidget
{
    Q_OBJECT

public:
    SettingsBar(const ModelState& modelState, PlanState& plan, SettingsState& settings, QWidget* parent = nullptr);

private:
    void addAutocast(const ModelState& modelState, PlanState& plan);
    void addComboBox(const Option<RunSettings>& option, SettingsState& settings);
    void addCheckBox(const Option<RunSettings>& option, SettingsState& settings);

    QHBoxLayout* m_layout = new QHBoxLayout(this);
};

} // namespace halfwise
