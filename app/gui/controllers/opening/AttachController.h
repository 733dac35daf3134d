#pragma once

#include "app/gui/controllers/running/RunController.h"

namespace halfwise {

/// Attaches a model to the open checkpoint so that it can run, and captures a source again after the user edits it.
class AttachController : public Controller
{
    Q_OBJECT

public:
    AttachController(const Context& context, RunController& runs);

    /// Opens the model that the open checkpoint belongs to, and carries the plans over to it.
    void attach(const CaptureRequest& request);
    /// Attaches the model that the checkpoint's configuration describes. Calls `otherwise` if there is no such
    /// model, or if attaching it has been tried already.
    void attachFromConfiguration(const std::function<void()>& otherwise = {});
    /// Opens and runs a model that is already captured. If `set` names one of the open checkpoint's weight sets ("" for
    /// the main one), the plans made for that weight set are carried over to the model.
    void showCaptured(const Model& captured, const std::optional<std::string>& set);
    /// Captures the open model again from its Python code or hub id, and keeps the work on it.
    void recapture();
    /// Does so with the samples that `wanted` names. Once the window shows that capture, it calls `then`.
    void recaptureWith(const CaptureRequest& wanted, const std::function<void()>& then);
    /// Returns the Python file that the open model comes from, or "" if it has none.
    QString sourceFile() const;
    /// Opens a file in the desktop's editor.
    void edit(const QString& file);

signals:
    /// Asks the main window to capture the model again, if it can start a job now.
    void recaptureWanted();

private:
    /// Shows `opened` in place of the open model, and carries over the plans for the weight set at the path `set`.
    /// Returns false if it has posted a warning or a failure.
    bool replaceModel(const OpenModel& opened, const std::string& set);

    RunController& m_runs;
    int m_triedGeneration = 0; ///< The `ModelState::generation` for which `attachFromConfiguration` was last tried.
};

/// Returns the title of a model that is opened by this request: its file's name, or its hub id and revision. It
/// looks for the file, so only a job calls it.
QString titleOf(const CaptureRequest& request);

} // namespace halfwise
