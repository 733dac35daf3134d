#pragma once

#include "app/gui/state/TrainingRuns.h"
#include "app/gui/state/plan/PlanState.h"
#include "app/gui/training/TrainingRunListModel.h"

#include <QTableView>

namespace halfwise {

/// The list of training runs, which is also the curves' legend. The user selects, hides, reuses or removes runs here.
class TrainingRunList : public QTableView
{
    Q_OBJECT

public:
    explicit TrainingRunList(PlanState& plan, TrainingRuns& runs, QWidget* parent = nullptr);

signals:
    void recipeAdopted(const halfwise::Recipe& recipe);

private:
    TrainingRunListModel m_model;
};

} // namespace halfwise
