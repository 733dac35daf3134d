#pragma once

#include "app/gui/state/SettingsState.h"
#include "app/gui/tasks/FileTasks.h"
#include "app/gui/tasks/JobQueue.h"

#include <QTimer>
#include <QWidget>

class QProgressBar;

namespace halfwise {

class Banner;

/// A strip that sets the local engine up beside the window's own jobs, with its progress and a Cancel button. In a
/// checkout it begins by itself. An installed package only offers the download. The strip is hidden if nothing is
/// missing.
class SetUpBar : public QWidget
{
    Q_OBJECT

public:
    explicit SetUpBar(const SettingsState& settings, QWidget* parent = nullptr);

private:
    /// Begins or offers the set-up if the engine needs one, unless models run on a server.
    void examine();
    void act(bool isEnginePending);
    void start();
    /// Shows why nothing is being set up, with a button that starts the set-up.
    void offer(const QString& text, const QColor& color, const QString& action);
    void showProgress(double fraction, const QString& stage);

    const SettingsState& m_settings;
    Banner* m_banner;
    QProgressBar* m_bar;
    QTimer m_poll;              ///< Notices that a job, or another process, has finished the set-up.
    bool m_isInstalled = false; ///< True for a package, and false for a checkout.
    JobQueue m_jobs;
    FileTasks m_files;
};

} // namespace halfwise
