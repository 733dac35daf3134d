#pragma once

#include "app/gui/controllers/opening/RecordController.h"

namespace halfwise {

/// Opens and saves projects, and saves the work as an HTML report.
class ProjectController : public Controller
{
    Q_OBJECT

public:
    /// Where a project is opened from: a project file, the list of recent models, or a crash recovery file.
    enum class Origin { File, Recents, Recovery };

    ProjectController(const Context& context, RecordController& records) : Controller(context), m_records(records) {}

    /// Opens a project file. A project that would run a program or the user's code waits for the user's trust.
    void open(const QString& file);
    void open(const Project& project, Origin origin, const QString& file = {});
    /// Saves the project, and calls `then` if that succeeds.
    void save(const QString& file, const std::function<void()>& then = {});
    /// Saves a web page with the last run, the training runs that are shown, and the named plans.
    void saveReport(const QString& path);

signals:
    /// Asks the main window to call `proceed` once the user has agreed to lose the unsaved edits.
    void consentWanted(const std::function<void()>& proceed);
    /// Emitted once the window has opened a project from a crash recovery file.
    void recovered();

private:
    /// Opens the project of a file, after asking for the user's trust if it would run any `programs`.
    void openIfTrusted(const Project& project, const QString& file, const std::vector<std::string>& programs);
    /// Shows a model under a project's plans, and warns of the rules that do not fit it.
    void show(const OpenModel& opened, Project project, const QString& file, bool isSaved);

    RecordController& m_records;
};

} // namespace halfwise
