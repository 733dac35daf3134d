#pragma once

#include "app/gui/state/plan/PlanState.h"
#include "app/gui/tasks/FileTasks.h"
#include "app/gui/tasks/JobQueue.h"

#include <QStatusBar>

namespace halfwise {

/// Shows the progress of the job and of slow work on files, and the model's size as stored and under the plan.
class StatusBar : public QStatusBar
{
    Q_OBJECT

public:
    StatusBar(const ModelState& modelState, const PlanState& plan, JobQueue& jobs, FileTasks& files,
              QWidget* parent = nullptr);
};

} // namespace halfwise
