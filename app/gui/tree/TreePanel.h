#pragma once

#include "app/gui/tree/ModuleTreeView.h"

#include <QLineEdit>

namespace halfwise {

/// The module tree under its filter.
class TreePanel : public QWidget
{
    Q_OBJECT

public:
    TreePanel(Document& document, WeightScan& scan, QWidget* parent = nullptr);

    void focusFilter();

private:
    QLineEdit* m_filter = new QLineEdit;
    ModuleTreeView* m_view;
};

} // namespace halfwise
