#pragma once

#include "app/gui/state/SettingsState.h"

#include <QFormLayout>

namespace halfwise {

/// The controls for the run settings. Each row of `kSettingOptions` gets a
/// check box, a list of its choices or a field, so a new setting needs no change to the window.
class SettingsForm : public QWidget
{
    Q_OBJECT

public:
    explicit SettingsForm(SettingsState& settings, QWidget* parent = nullptr);

private:
    void addComboBox(const Option<RunSettings>& option, SettingsState& settings);
    void addCheckBox(const Option<RunSettings>& option, SettingsState& settings);

    QFormLayout* m_layout = new QFormLayout(this);
};

} // namespace halfwise
