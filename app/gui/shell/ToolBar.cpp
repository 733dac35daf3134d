#include "app/gui/shell/ToolBar.h"

#include "app/gui/shell/SettingsForm.h"
#include "app/gui/widgets/RoundingBox.h"
#include "app/gui/widgets/Style.h"

#include <QActionGroup>
#include <QCheckBox>
#include <QMenu>
#include <QWidgetAction>

namespace halfwise {

ToolBar::ToolBar(const QWidget& window, WindowState& state, PlanController& plans, Pages& pages)
    : QToolBar(tr("Actions")), m_window(window)
{
    setMovable(false);
    toggleViewAction()->setVisible(false);
    addMenuAction("open");
    addSteps(pages);
    addMenuAction("export");
    auto* gap = new QWidget;
    gap->setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Preferred);
    addWidget(gap);
    for (const char* name : {"undo", "redo", "", "allFp16", "allBf16", "normsInFp32"})
        *name == 0 ? static_cast<void>(addSeparator()) : addMenuAction(name);
    addAutocast(state.model, state.plan);
    addSeparator();
    addRunning();
    addSettings(state, plans);
}

void ToolBar::addMenuAction(const char* name)
{
    addAction(m_window.findChild<QAction*>(name));
}

void ToolBar::addSteps(Pages& pages)
{
    using enum Pages::Step;
    auto* steps = new QActionGroup(this);
    for (const auto& [step, title, tip] :
         {std::tuple{Inspect, tr("Inspect"), tr("The weights, the data, and what differs from another checkpoint")},
          {Cause, tr("Find the Cause"), tr("Where the plan breaks the model, in a run or in training")},
          {Plan, tr("Choose a Plan"), tr("Search for a plan, weigh the low-bit formats, and compare plans")},
          {Check, tr("Check It"), tr("The plan's quality on all the data, and its time and memory")}}) {
        addWidget(mutedLabel("›"));
        QAction* action = steps->addAction(addAction(title, &pages, [&pages, step = step] { pages.turnTo(step); }));
        action->setToolTip(tip);
        action->setCheckable(true);
        action->setChecked(pages.step() == step);
        widgetForAction(action)->setStyleSheet(
            "QToolButton { border: 1px solid transparent; border-radius: 3px; padding: 2px 4px; font-weight: bold;"
            "              color: palette(window-text) }"
            "QToolButton:hover { border-color: palette(highlight) }"
            "QToolButton:checked { background: palette(highlight); color: palette(highlighted-text) }");
        connect(&pages, &Pages::currentChanged, action,
                [action, &pages, step = step] { action->setChecked(pages.step() == step); });
    }
    addWidget(mutedLabel("›"));
}

void ToolBar::addAutocast(const ModelState& modelState, PlanState& plan)
{
    auto* box = new QComboBox;
    box->setObjectName("autocast");
    box->addItems({"none", "fp16", "bf16"});
    box->setToolTip(tr("Runs the model under torch.autocast. This is part of the plan, and of its exports."));
    box->setEnabled(false);
    auto* labelled = new QWidget;
    auto* row = new QHBoxLayout(labelled);
    row->setContentsMargins(8, 0, 0, 0);
    addLabelled(*row, tr("Autocast"), box);
    addWidget(labelled);
    connect(box, &QComboBox::textActivated, this, [&plan](const QString& text) {
        Plan edited = plan.current();
        edited.autocast = parseAutocast(text.toStdString());
        if (edited != plan.current())
            plan.replace(edited, tr("set autocast to %1").arg(text));
    });
    const auto show = [box, &plan] {
        const std::optional<DType> dtype = plan.current().autocast;
        box->setEnabled(true);
        box->setCurrentText(dtype ? qt(dtypeName(*dtype)) : "none");
    };
    connect(&modelState, &ModelState::opened, this, show);
    connect(&plan, &PlanState::changed, this, show);
}

void ToolBar::addRunning()
{
    addMenuAction("run");
    QAction& automatic = *m_window.findChild<QAction*>("autoRun");
    auto* box = new QCheckBox(automatic.iconText());
    box->setToolTip(automatic.toolTip());
    box->setChecked(automatic.isChecked());
    connect(box, &QCheckBox::toggled, &automatic, &QAction::setChecked);
    connect(&automatic, &QAction::toggled, box, &QCheckBox::setChecked);
    addWidget(box);
}

void ToolBar::addSettings(WindowState& state, PlanController& plans)
{
    auto* form = new SettingsForm(state.settings);
    auto* roundings = new RoundingBox(state.model, state.plan, plans);
    roundings->setObjectName("rounding");
    static_cast<QFormLayout*>(form->layout())->addRow(tr("Rounding"), roundings);
    auto* button = new QToolButton;
    button->setObjectName("settings");
    button->setText(tr("Settings"));
    button->setToolTip(tr("The device, the reference, and how weights are rounded to a low-bit format"));
    button->setPopupMode(QToolButton::InstantPopup);
    button->setMenu(new QMenu(button));
    auto* entry = new QWidgetAction(button);
    entry->setDefaultWidget(form);
    button->menu()->addAction(entry);
    addWidget(button);
}

} // namespace halfwise
