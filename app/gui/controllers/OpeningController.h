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
    /// Creates the controller. It calls on `others` to open projects and records, attach models and run examples.
    OpeningController(const Context& context, Controllers& others) : Controller(context), m_others(others) {}

    /// Opens a model, and then adds the training runs in the files `records`. A checkpoint shows at once, and the model
    /// that its configuration describes is attached next, unless it is large.
    void open(const CaptureRequest& given, const QStringList& records = {});
    /// Opens a checkpoint or a record file under `plan`. If `plan` is absent, uses the plan stored with the file.
    void openCheckpointFile(const std::filesystem::path& path, const std::optional<Plan>& plan);
    /// Opens the snapshot of the shown record's program, and runs or trains it to repeat the fault.
    void openSnapshot();
    /// Opens a bundled example model with the example's plan, and starts running or training it.
    void openExample(const Example& example);
    /// Opens an entry of the recent list: the project `file`, or if that is "" the model that `project` names.
    void openRecent(const Project& project, const QString& file);

signals:
    /// Asks the main window to let the user choose among the components of the diffusers pipeline that the request
    /// names.
    void componentWanted(const halfwise::CaptureRequest& request, const QStringList& components);
    /// Asks the main window to let the user choose the model's class, when `request` names only a Python file.
    void classWanted(const halfwise::CaptureRequest& request);
    /// Asks the main window to open a file, with the user's consent if work would be lost.
    void pathWanted(const QString& path);

private:
    /// Opens a record on the engine's machine.
    void openRemoteRecord(const std::string& path);
    /// Opens a model that can run, and calls `then` once it shows.
    void openToRun(const CaptureRequest& request, const QString& title, const Plan& plan,
                   const std::function<void()>& then);

    Controllers& m_others;
};

} // namespace halfwise
