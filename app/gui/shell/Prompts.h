#pragma once

#include "app/gui/controllers/scanning/WeightScan.h"
#include "app/gui/sources/SourceDialogs.h"
#include "app/gui/state/WindowState.h"

class QFileDialog;

namespace halfwise {

class Plot;

/// Asks the user for files and for consent, and hands the answers to the controllers. No dialog blocks.
class Prompts : public QObject
{
    Q_OBJECT

public:
    Prompts(QWidget& window, WindowState& state, Controllers& controllers, WeightScan& scan);

    SourceDialogs& sources() { return m_sources; }
    /// Returns sentences that name the unsaved plans and long training runs, or "" if nothing would be lost.
    QString unsavedWork() const;
    /// Calls `proceed`, after asking the user if there is unsaved work that it would lose.
    void afterConsent(const std::function<void()>& proceed);

    /// Opens a model, a project, a record or the user's code, or loads a plan for the open model.
    void openPath(const QString& path);
    /// Opens one path, or compares the checkpoints at two.
    void openPaths(const QStringList& paths);
    void openExample(const Example& example);
    void openRecent(const Project& project, const QString& file);
    void askToOpenFile();
    void askToOpenFolder();
    void askToLoadPlan();
    void askToAddRecord();

    /// Saves the project and then calls `then`. Asks for a file name first if there is none yet, or if `asNew`.
    void saveProject(bool asNew, const std::function<void()>& then = {});
    void askToSavePlan();
    void askToSaveRecord(RecordController::Subject what);
    void askToSaveReport();
    void askToSavePlot(Plot& plot);
    void askToExport(const std::optional<OptimizerSettings>& optimizer);

private:
    using FileUse = std::function<void(const QString&)>;

    /// Creates a dialog that calls `use` with the chosen path, and deletes itself.
    QFileDialog& fileDialog(const QString& title, const QString& folder, const QString& filter, const FileUse& use);
    /// Asks for a file to open, or for a folder if there is no filter.
    void askForFile(const QString& title, const QString& filter, const FileUse& use);
    /// Asks where to save, and proposes `name` with the filter's first suffix.
    void askToSave(const QString& title, const QString& filter, const QString& name, const FileUse& use);
    /// Returns a function, for a file task, that proposes the path of an output without its suffix. That is beside the
    /// model's source, or else beside the project or the last output.
    std::function<QString()> deferredStem(const QString& name, const QStringList& suffixes) const;
    /// Returns the open model's name, with no extension, for suggesting the names of saved files.
    QString baseName() const;

    QWidget& m_window;
    WindowState& m_state;
    Controllers& m_controllers;
    WeightScan& m_scan;
    SourceDialogs m_sources{m_window, m_state, m_controllers, [this](const auto& action) { afterConsent(action); }};
    QString m_folder; ///< The folder of the file that was chosen last.
};

} // namespace halfwise
