#pragma once

#include "app/gui/controllers/opening/ProjectController.h"
#include "app/gui/state/WindowState.h"

#include <QDateTime>
#include <QLockFile>

namespace halfwise {

/// Copies unsaved plans to a recovery file, which remains only if the window crashes or is killed.
class Recovery : public QObject
{
    Q_OBJECT

public:
    struct Leftover {
        QString file;
        Project project;
        QDateTime time;
    };

    Recovery(WindowState& state, ProjectController& controller);
    ~Recovery() override;

    /// Returns the recovery files of windows that no longer run, the latest first. It reads the disk.
    static std::vector<Leftover> leftovers();
    /// Opens the project that a crashed window left, and deletes that file once this window has written its own copy.
    void recover(const Leftover& leftover);
    void discard(const Leftover& leftover);
    /// Starts looking for `leftovers`, which `leftoversFound` then gives.
    void lookForLeftovers();

signals:
    void leftoversFound(const std::vector<halfwise::Recovery::Leftover>& leftovers);

private:
    void write();

    WindowState& m_state;
    ProjectController& m_controller;
    QString m_file;
    QLockFile m_lock;
    QTimer m_pause;
    QString m_recovering;
    QString m_recovered;
    std::optional<Messages::Id> m_warning; ///< The message that the last write has failed.
    FileTasks m_files;
    FileTasks m_writer; ///< Writes and deletes this window's recovery file. Only its tasks use `m_lock`.
};

} // namespace halfwise
