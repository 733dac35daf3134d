#pragma once

#include "app/gui/controllers/ExportController.h"
#include "app/gui/controllers/PlanController.h"
#include "app/gui/controllers/opening/AttachController.h"
#include "app/gui/controllers/opening/EngineController.h"
#include "app/gui/controllers/opening/OpeningController.h"
#include "app/gui/controllers/opening/ProjectController.h"
#include "app/gui/controllers/running/ComparisonController.h"
#include "app/gui/controllers/running/QualityController.h"
#include "app/gui/controllers/running/SearchController.h"
#include "app/gui/controllers/running/TrainingController.h"
#include "app/gui/controllers/running/WatchController.h"

namespace halfwise {

/// Owns a window's controllers, with the job queue, the message channel and the engines that they share.
struct Controllers {
    explicit Controllers(WindowState& state);
    ~Controllers()
    {
        jobs.shutDown();
        files.finish();
    }

    JobQueue jobs;
    Messages messages;
    Engines engines;
    FileTasks files;
    const Controller::Context context;

    EngineController engine{context};
    RunController runs{context};
    SearchController search{context};
    TrainingController training{context};
    PlanController plans{context};
    ComparisonController comparison{context};
    ExportController exports{context};
    RecordController records{context};
    ProjectController projects{context, records};
    AttachController attaching{context, runs};
    QualityController quality{context, attaching, runs};
    OpeningController opening{context, *this};
    WatchController watching{context, records};

private:
    /// Posts a job's failure, and offers to reopen a checkpoint that another program has changed.
    void reportFailure(const QString& message);
};

} // namespace halfwise
