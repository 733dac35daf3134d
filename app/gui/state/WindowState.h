#pragma once

#include "app/gui/state/BenchmarkState.h"
#include "app/gui/state/ProjectState.h"
#include "app/gui/state/RunState.h"
#include "app/gui/state/SearchState.h"
#include "app/gui/state/Selection.h"
#include "app/gui/state/TrainingRuns.h"
#include "app/sources/InputFiles.h"

namespace halfwise {

/// Owns the parts of a window's state, which live on the window's thread. Controllers and pages take the whole, and
/// hand their item models, tables and plots only the parts that those need.
struct WindowState {
    WindowState();

    /// The part of a project that is opened along with its model and its current plan.
    struct ProjectContents {
        QString file;
        bool isSaved;
        std::vector<NamedPlan> namedPlans;
    };

    /// Shows another model, and resets every part but the settings. Throws, and changes nothing, if `startingPlan`
    /// does not fit the model.
    void open(Model source, std::shared_ptr<const ModuleTree> tree, QString title, const Plan& startingPlan,
              ProjectContents contents = {{}, true, {}});
    /// Shows the same model as another machine has opened it. The plans, the undo history and the training runs stay.
    void relocate(Model source, std::shared_ptr<const ModuleTree> tree);

    Project toProject() const;
    /// Returns the open records and, if `withProject`, the project file. No output may replace them.
    InputFiles filesBesideModel(bool withProject = true) const;
    /// Returns `filesBesideModel` together with the files of the model.
    InputFiles inputFiles(bool withProject = true) const;

    ModelState model;
    SettingsState settings;
    Selection selection{model};
    PlanState plan{model};
    NamedPlans namedPlans{model, plan};
    ProjectState project{plan.undoStack(), namedPlans};
    SearchState search{model, plan};
    RunState run{model, plan, settings, search, namedPlans};
    BenchmarkState benchmark{plan};
    TrainingRuns training;

private:
    /// Replaces the model, and drops all that was measured or selected on the one before.
    void replaceModel(Model source, std::shared_ptr<const ModuleTree> tree);
};

} // namespace halfwise
