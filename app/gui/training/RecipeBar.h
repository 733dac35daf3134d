#pragma once

#include "core/report/TrainOptions.h"

#include <QCheckBox>
#include <QComboBox>
#include <QLineEdit>
#include <QSpinBox>

namespace halfwise {

/// The fields for a training run's recipe. The loss scale and the master weights among them belong to the plan.
class RecipeBar : public QWidget
{
    Q_OBJECT

public:
    explicit RecipeBar(QWidget* parent = nullptr);

    /// Returns the steps, optimiser and learning rate in the fields. Throws if the learning rate is not valid.
    Recipe recipe() const;
    /// Shows a recipe's steps, optimiser and learning rate.
    void setRecipe(const Recipe& recipe);
    void showPlan(const Plan& plan);
    /// Returns `plan` with the loss scale and master weights in the fields. Throws if the loss scale is not valid.
    Plan edited(Plan plan) const;
    /// Adds a recommended loss scale to the list of choices, in place of any earlier recommendation.
    void offerScale(std::optional<double> scale);

signals:
    void returnPressed();
    void planEdited();

private:
    Recipe m_planned; ///< Holds the loss scale and the master weights of the plan that was shown last.
    QSpinBox* m_steps = new QSpinBox;
    QComboBox* m_optimizer = new QComboBox;
    QLineEdit* m_rate = new QLineEdit;
    QComboBox* m_scale = new QComboBox;
    QCheckBox* m_master = new QCheckBox;
};

} // namespace halfwise
