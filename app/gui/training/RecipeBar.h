#pragma once

#include "core/report/options/TrainOptions.h"

#include <QCheckBox>
#include <QComboBox>
#include <QLineEdit>
#include <QSpinBox>

namespace halfwise {

/// The input fields for a training run's steps, optimiser and learning rate, and the plan's training settings.
class RecipeBar : public QWidget
{
    Q_OBJECT

public:
    explicit RecipeBar(QWidget* parent = nullptr);

    /// Returns the training steps, optimiser and learning rate that the user entered. Throws for an invalid value.
    Recipe recipe() const;
    /// Shows a recipe's steps, optimiser and learning rate.
    void setRecipe(const Recipe& recipe);
    void showPlan(const Plan& plan);
    /// Returns `plan` with the loss scale and master weights that the user entered. Throws for an invalid loss scale.
    Plan edited(Plan plan) const;
    /// Adds a recommended loss scale to the loss scale's drop-down list, in place of any earlier recommendation.
    void offerScale(std::optional<double> scale);

signals:
    void returnPressed();
    void planEdited();

private:
    /// Returns the button whose pop-up has a field for each further option of the optimiser.
    QWidget* buildOptions();
    OptimizerKind kind() const { return static_cast<OptimizerKind>(m_optimizer->currentIndex()); }

    std::map<std::string, QLineEdit*> m_options; ///< By the options' keys.
    Recipe m_planned; ///< Holds the loss scale and the master weights of the plan that was shown last.
    QSpinBox* m_steps = new QSpinBox;
    QComboBox* m_optimizer = new QComboBox;
    QLineEdit* m_rate = new QLineEdit;
    QComboBox* m_scale = new QComboBox;
    QCheckBox* m_master = new QCheckBox;
};

} // namespace halfwise
