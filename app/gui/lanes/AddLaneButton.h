#pragma once

#include "app/gui/state/plan/PlanState.h"

#include <QLabel>
#include <QLineEdit>
#include <QToolButton>
#include <QWidgetAction>

namespace halfwise {

/// A button whose menu adds a lane for one of the usual formats that fit the model, or for a format that is typed.
class AddLaneButton : public QToolButton
{
    Q_OBJECT

public:
    AddLaneButton(const ModelState& modelState, PlanState& plan);

protected:
    bool eventFilter(QObject* watched, QEvent* event) override;

private:
    void fillMenu();
    void addTyped();

    const ModelState& m_modelState;
    PlanState& m_plan;
    QWidgetAction* m_typing = new QWidgetAction(this);
    QLineEdit* m_name = new QLineEdit;
    QLabel* m_advice = new QLabel;
};

} // namespace halfwise
