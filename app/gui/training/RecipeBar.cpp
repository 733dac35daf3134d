#include "app/gui/training/RecipeBar.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

#include <QBoxLayout>
#include <QFormLayout>
#include <QMenu>
#include <QToolButton>
#include <QWidgetAction>

namespace halfwise {
namespace {

constexpr int kOfferedScale = 2; ///< The row of the recommended scale, after "none" and "dynamic".

} // namespace

RecipeBar::RecipeBar(QWidget* parent) : QWidget(parent)
{
    const int digit = fontMetrics().horizontalAdvance('0');
    m_steps->setObjectName("steps");
    m_steps->setRange(1, static_cast<int>(Recipe::kMaxSteps));
    m_steps->setFixedWidth(digit * 6 + 24);
    m_steps->setToolTip(tr("The steps go through the model's batches in turn."));
    m_optimizer->setObjectName("optimizer");
    for (const OptimizerKind kind : {OptimizerKind::AdamW, OptimizerKind::Sgd})
        m_optimizer->addItem(qt(OptimizerSettings{kind}.name()));
    m_rate->setObjectName("learningRate");
    m_rate->setFixedWidth(digit * 7 + 8);
    m_scale->setObjectName("lossScale");
    m_scale->setEditable(true);
    m_scale->setInsertPolicy(QComboBox::NoInsert);
    m_scale->setCompleter(nullptr);
    m_scale->addItems({"none", "dynamic"});
    m_scale->setToolTip(tr("<p>Multiplies the loss, so that small gradients survive in fp16. Type a number, or choose "
                           "dynamic, which follows GradScaler. After a run, the list has the recommended one.</p>"));
    m_master->setObjectName("masterWeights");
    m_master->setText(tr("Master weights"));
    m_master->setToolTip(tr("The optimiser updates fp32 copies of the fp16 and bf16 parameters."));
    connect(m_rate, &QLineEdit::returnPressed, this, &RecipeBar::returnPressed);
    connect(m_master, &QCheckBox::clicked, this, &RecipeBar::planEdited);
    connect(m_scale, &QComboBox::activated, this, &RecipeBar::planEdited);
    connect(m_scale->lineEdit(), &QLineEdit::editingFinished, this, &RecipeBar::planEdited);

    auto* layout = new QHBoxLayout(this);
    layout->setContentsMargins({});
    addLabelled(*layout, tr("Steps"), m_steps);
    m_optimizer->setAccessibleName(tr("Optimiser"));
    layout->addWidget(m_optimizer);
    layout->addWidget(buildOptions());
    addLabelled(*layout, tr("Learning rate"), m_rate);
    addLabelled(*layout, tr("Loss scale"), m_scale);
    layout->addWidget(m_master);
    setRecipe({});
}

QWidget* RecipeBar::buildOptions()
{
    auto* fields = new QWidget;
    auto* form = new QFormLayout(fields);
    for (const Option<OptimizerSettings>& option : optimizerOptions().subspan(2)) {
        auto* field = m_options[option.key] = new QLineEdit;
        const QString name = qt(option.key).replace('_', ' ');
        field->setObjectName(qt(option.key));
        field->setToolTip(qt(option.help));
        field->setPlaceholderText(option.get({}).empty() ? tr("default") : qt(option.get({})));
        form->addRow(name.left(1).toUpper() + name.mid(1), field);
    }
    nameFields(*fields);

    auto* button = new QToolButton;
    button->setObjectName("optimizerOptions");
    button->setText(QStringLiteral("⋯"));
    button->setAccessibleName(tr("The optimiser's options"));
    button->setToolTip(tr("Momentum, weight decay, clipping, accumulation and more"));
    button->setPopupMode(QToolButton::InstantPopup);
    button->setMenu(new QMenu(button));
    auto* action = new QWidgetAction(button);
    action->setDefaultWidget(fields);
    button->menu()->addAction(action);
    connect(button->menu(), &QMenu::aboutToShow, this, [this, form] {
        for (const Option<OptimizerSettings>& option : optimizerOptions().subspan(2)) {
            QWidget* field = m_options.at(option.key);
            for (QWidget* part : {form->labelForField(field), field})
                part->setEnabled(OptimizerSettings{kind()}.takes(option.key));
        }
    });
    for (const auto& [key, field] : m_options)
        connect(field, &QLineEdit::returnPressed, button->menu(), &QMenu::close);
    m_options["lr"] = m_rate;
    return button;
}

Recipe RecipeBar::recipe() const
{
    Recipe recipe{static_cast<std::size_t>(m_steps->value()), {kind()}};
    for (const Option<OptimizerSettings>& option : optimizerOptions().subspan(1)) {
        const QLineEdit* field = m_options.at(option.key);
        if (recipe.optimizer.takes(option.key) && (field == m_rate || !field->text().trimmed().isEmpty()))
            option.set(recipe.optimizer, field->text().toStdString());
    }
    return recipe;
}

void RecipeBar::setRecipe(const Recipe& recipe)
{
    m_steps->setValue(static_cast<int>(std::min(recipe.steps, Recipe::kMaxSteps)));
    m_optimizer->setCurrentIndex(static_cast<int>(recipe.optimizer.kind));
    for (const Option<OptimizerSettings>& option : optimizerOptions().subspan(1)) {
        QLineEdit* field = m_options.at(option.key);
        const std::string text = option.get(recipe.optimizer);
        field->setText(field == m_rate || text != option.get({}) ? qt(text) : QString());
    }
}

void RecipeBar::showPlan(const Plan& plan)
{
    // An edit of the rules leaves alone what is being typed.
    if (std::exchange(m_planned.lossScale, plan.lossScale) != plan.lossScale)
        m_scale->setCurrentText(qt(plan.lossScale.text()));
    if (std::exchange(m_planned.masterWeights, plan.masterWeights) != plan.masterWeights)
        m_master->setChecked(plan.masterWeights);
}

Plan RecipeBar::edited(Plan plan) const
{
    plan.lossScale = LossScale::parse(m_scale->currentText().toStdString());
    plan.masterWeights = m_master->isChecked();
    return plan;
}

void RecipeBar::offerScale(std::optional<double> scale)
{
    const QString offer = scale ? qt(LossScale{LossScale::Kind::Static, *scale}.text()) : QString();
    if (offer == m_scale->itemText(kOfferedScale))
        return;
    const QString typed = m_scale->currentText();
    m_scale->removeItem(kOfferedScale);
    if (scale) {
        m_scale->addItem(offer);
        m_scale->setItemData(kOfferedScale, tr("Recommended from the gradients' histogram"), Qt::ToolTipRole);
    }
    m_scale->setCurrentText(typed);
}

} // namespace halfwise
