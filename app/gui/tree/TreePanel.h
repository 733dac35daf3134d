#pragma once

#include "app/gui/state/WindowState.h"
#include "app/gui/tree/ModuleTreeView.h"

#include <QLineEdit>

namespace halfwise {

/// The module tree, with the filter field above it.
class TreePanel : public QWidget
{
    Q_OBJECT

public:
    TreePanel(WindowState& state, WeightScan& scan, QWidget* parent = nullptr);

    void focusFilter();

private:
    QLineEdit* m_filter = new QLineEdit;
    ModuleTreeView* m_view;
};

} // namespace halfwise
