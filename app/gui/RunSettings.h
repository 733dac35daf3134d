#pragma once

#include "app/gui/Document.h"

#include <QCheckBox>
#include <QComboBox>

namespace halfwise {

/// The toolbar's choices for a run: device, reference and kernels, and the plan's autocast.
class RunSettings : public QWidget
{
    Q_OBJECT

public:
    explicit RunSettings(Document& document, QWidget* parent = nullptr);

private:
    QComboBox* m_autocast = new QComboBox;
    QComboBox* m_device = new QComboBox;
    QComboBox* m_reference = new QComboBox;
    QCheckBox* m_exact = new QCheckBox;
};

} // namespace halfwise
