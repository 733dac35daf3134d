#pragma once

#include "app/gui/controllers/Controller.h"
#include "app/jobs/training/FollowJob.h"

namespace halfwise {

/// Saves runs and training runs as records, shows records, and follows one that is growing.
class RecordController : public Controller
{
    Q_OBJECT

public:
    /// What to save in a record file: the last run, or the selected training run.
    enum class Subject { Run, Training };

    explicit RecordController(const Context& context);

    bool canSave(Subject subject) const;
    void save(Subject subject, const QString& path);
    /// Shows a record in place of the open model. `engines` has the connection to its machine, and no other user.
    void show(const OpenRecord& opened, std::shared_ptr<Engines> engines = std::make_shared<Engines>());
    /// Returns the record that is shown in place of a model, or null.
    const OpenRecord* shown() const { return m_shown ? &*m_shown : nullptr; }
    /// Adds the training runs in these record files to those of the open model.
    void add(const QStringList& paths);
    /// Queues record files, whose training runs are added to the window once the model being opened has loaded.
    void addAfterOpening(const QStringList& paths) { m_pending = paths; }

private:
    /// Looks for a later version of the shown record, behind the window's other jobs.
    void follow();

    QStringList m_pending;
    std::optional<OpenRecord> m_shown;
    std::shared_ptr<Engines> m_ownEngines;
    Messages::Id m_interruption = 0; ///< The message that the record is no longer followed.
    QTimer m_pause;
    JobQueue m_following;
};

} // namespace halfwise
