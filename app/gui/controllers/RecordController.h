#pragma once

#include "app/gui/controllers/Controller.h"

namespace halfwise {

/// Saves runs and training runs as records, and shows records that were saved earlier.
class RecordController : public Controller
{
    Q_OBJECT

public:
    /// What to save in a record file: the last run, or the selected training run.
    enum class Subject { Run, Training };

    explicit RecordController(const Context& context);

    bool canSave(Subject subject) const;
    void save(Subject subject, const QString& path);
    /// Shows a saved record file in place of the open model. `training` is its training run, if it holds one.
    void show(const std::shared_ptr<Record>& record, const std::optional<TrainingReport>& training);
    /// Adds the training runs in these record files to those of the open model.
    void add(const QStringList& paths);
    /// Queues record files, whose training runs are added to the window once the model being opened has loaded.
    void addAfterOpening(const QStringList& paths) { m_pending = paths; }

private:
    QStringList m_pending;
};

} // namespace halfwise
