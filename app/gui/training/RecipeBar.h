#pragma once

#include "core/report/TrainOptions.h"

#include <QCheckBox>
#include <QComboBox>
#include <QLineEdit>
#include <QSpinBox>

namespace halfwise {

/// The choices for a training run. Its loss scale and master weights are part of the plan.
class RecipeBar : public QWidget
{
    Q_OBJECT

public:
    explicit RecipeBar(QWidget* parent = nullptr);

    /// Throws a bad-input error for a number that is none.
    Recipe recipe() const;
    /// Its steps and its optimiser.
    void setRecipe(const Recipe& recipe);
    void showPlan(const Plan& plan);
    /// With the loss scale and the master weights that it shows. Throws for a scale that is none.
    Plan edited(Plan plan) const;
    /// Puts it among the choices of loss scale.
    void offerScale(std::optional<double> scale);

signals:
    void returnPressed();
    void planEdited();

private:
    Recipe m_planned; ///< the settings of the last plan shown
    QSpinBox* m_steps = new QSpinBox;
    QComboBox* m_optimizer = new QComboBox;
    QLineEdit* m_rate = new QLineEdit;
    QComboBox* m_scale = new QComboBox;
    QCheckBox* m_master = new QCheckBox;
};

} // namespace halfwise
