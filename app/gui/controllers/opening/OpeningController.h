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
    OpeningController(const Context& context, Controllers& others);

    /// Opens a model, and then adds the training runs in the files `records`. A checkpoint shows at once, and the model
    /// that its configuration describes is attached next, unless it is large.
    void open(const CaptureRequest& given, const QStringList& records = {});
    /// Opens a checkpoint or a record file under `plan`. If `plan` is absent, uses the plan stored with the file.
    void openCheckpointFile(const std::filesystem::path& path, const std::optional<Plan>& plan);
    /// Opens the stored weights of one checkpoint, with no model attached, and compares those of another with them.
    void openToDiff(const std::filesystem::path& first, const std::filesystem::path& second);
    /// Opens a model that can run, and searches for its most accurate plan within a size. `rounding` is for low-bit
    /// formats, if the size needs them.
    void openToFit(const CaptureRequest& request, std::uint64_t maxBytes, Rounding rounding);
    /// Opens the snapshot of the shown record's program, and runs or trains it to repeat the fault.
    void openSnapshot();
    /// Opens a bundled example model with the example's plan, and starts running or training it.
    void openExample(const Example& example);
    /// Opens an entry of the recent list: the project `file`, or if that is "" the model that `project` names.
    void openRecent(const Project& project, const QString& file);

signals:
    /// Gives the list of examples, soon after the window has been made.
    void examplesRead(const std::vector<halfwise::Example>& examples);
    /// Asks the main window to let the user choose among the components of the diffusers pipeline that the request
    /// names.
    void componentWanted(const halfwise::CaptureRequest& request, const QStringList& components);
    /// Asks the main window to let the user choose the model's class, when `request` names only a Python file.
    void classWanted(const halfwise::CaptureRequest& request);
    /// Asks the main window to open a file, with the user's consent if work would be lost.
    void pathWanted(const QString& path);

private:
    /// In a job, looks at the files that a request names, and returns the step that opens what they are.
    JobQueue::Completion chooseOpeningStep(const CaptureRequest& given, const std::string& python, bool isLocal);
    /// Opens a record on the engine's machine.
    void openRemoteRecord(const std::string& path);
    /// Opens a model that can run, and calls `then` once it shows. An empty title stands for the request's own.
    void openToRun(const CaptureRequest& request, const QString& title, const Plan& plan,
                   const std::function<void()>& then);

    Controllers& m_others;
};

} // namespace halfwise
