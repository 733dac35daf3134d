#pragma once

#include "core/report/training/TrainOptions.h"

#include <QCheckBox>
#include <QComboBox>
#include <QLineEdit>
#include <QSpinBox>

namespace halfwise {

/// The choices for a training run. Its plan, autocast, device and reference are those of the toolbar.
class RecipeBar : public QWidget
{
    Q_OBJECT

public:
    explicit RecipeBar(QWidget* parent = nullptr);

    /// Throws a bad-input error for a number that is none.
    Recipe recipe() const;
    void setRecipe(const Recipe& recipe);
    /// Puts it among the choices of loss scale.
    void offerScale(std::optional<double> scale);

signals:
    void returnPressed();

private:
    QSpinBox* m_steps = new QSpinBox;
    QComboBox* m_optimizer = new QComboBox;
    QLineEdit* m_rate = new QLineEdit;
    QComboBox* m_scale = new QComboBox;
    QCheckBox* m_master = new QCheckBox;
};

} // namespace halfwise
