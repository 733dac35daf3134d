#pragma once

#include "app/gui/controllers/Controller.h"
#include "app/sources/Examples.h"

namespace halfwise {

struct Controllers;

/// Opens whatever the user names: a checkpoint, a source, an example, a record or a project.
class OpeningController : public Controller
{
    Q_OBJECT

public:
    /// `others` are the controllers that take over a project, a record, an attachment or an example's first run.
    OpeningController(const Context& context, Controllers& others) : Controller(context), m_others(others) {}

    /// Opens a model, and then adds the training runs in the files `records`. A checkpoint shows at once, and the model
    /// that its configuration describes is attached next, unless it is large.
    void open(const CaptureRequest& given, const QStringList& records = {});
    /// Opens a checkpoint or a record under `plan`, or with none under the plan that the file was exported with.
    void openCheckpointFile(const std::filesystem::path& path, const std::optional<Plan>& plan);
    /// Opens an example under its plan, and starts its run or its training run.
    void openExample(const Example& example);
    /// Opens an entry of the recent list: the project `file`, or if that is "" the model that `project` names.
    void openRecent(const Project& project, const QString& file);

signals:
    /// Asks the main window to let the user choose among the components of the diffusers pipeline that the request
    /// names.
    void componentWanted(const halfwise::CaptureRequest& request, const QStringList& components);
    /// Asks the main window to let the user choose a class, since the request names a Python file and no function in
    /// it.
    void classWanted(const halfwise::CaptureRequest& request);

private:
    /// Opens a model that can run, and calls `then` once it shows.
    void openToRun(const CaptureRequest& request, const QString& title, const Plan& plan,
                   const std::function<void()>& then);

    Controllers& m_others;
};

} // namespace halfwise
