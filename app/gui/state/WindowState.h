#pragma once

#include "app/gui/state/BenchmarkState.h"
#include "app/gui/state/DataState.h"
#include "app/gui/state/DiffState.h"
#include "app/gui/state/HarmState.h"
#include "app/gui/state/ProjectState.h"
#include "app/gui/state/QualityState.h"
#include "app/gui/state/RunState.h"
#include "app/gui/state/SearchState.h"
#include "app/gui/state/Selection.h"
#include "app/gui/state/TrainingRuns.h"
#include "app/gui/state/plan/PlanCarrier.h"
#include "app/sources/InputFiles.h"

namespace halfwise {

/// Owns the parts of a window's state, which live on the window's thread. Controllers and pages take the whole, and
/// hand their item models, tables and plots only the parts that those need.
struct WindowState {
    WindowState();

    /// What `open` takes from a project besides the model and the plan: its path, saved state and named plans.
    struct ProjectContents {
        QString file;
        bool isSaved;
        std::vector<NamedPlan> namedPlans;
    };

    /// Opens another model, and resets all of the window's state but the settings. Throws, and changes nothing, if
    /// `startingPlan` does not fit the model.
    void open(Model source, std::shared_ptr<const ModuleTree> tree, QString title, const Plan& startingPlan,
              ProjectContents contents = {{}, true, {}});
    /// Swaps the open model for its copy on another engine. The plans, the undo history and the training runs stay.
    void relocate(Model source, std::shared_ptr<const ModuleTree> tree);
    /// Swaps the open model for a new capture of it, or a checkpoint for its model, whose weights have the path `set`
    /// in that checkpoint. The plans, the undo history and the selection are fitted to it, and the training runs stay.
    /// Returns the account of the rules that changed. Throws, and changes nothing, if a plan cannot be fitted.
    PlanCarrier reload(Model source, std::shared_ptr<const ModuleTree> tree, const std::string& set);

    /// Returns a function that gives the work, as it is now, as a project. That function looks for the model's files,
    /// so the window's thread must not call it.
    std::function<Project()> deferredProject() const;
    /// Returns the open record files and, if `withProject`, the project file. No output may replace them.
    InputFiles filesBesideModel(bool withProject = true) const;
    /// Returns the files that no output may replace: the model's, the open records and, if `withProject`, the project.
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
    HarmState harms{model, plan, settings};
    TrainingRuns training{model};
    DataState data;
    DiffState diff;
    QualityState quality{plan, settings};

private:
    /// Replaces the open model, and drops the results and the selection that belong to the previous one.
    void replaceModel(Model source, std::shared_ptr<const ModuleTree> tree);

    FileTasks m_files;
};

} // namespace halfwise
