#pragma once

#include "app/gui/shell/AutoRun.h"
#include "app/gui/shell/Prompts.h"
#include "app/gui/state/WindowState.h"
#include "app/gui/welcome/Recents.h"

#include <QMainWindow>

namespace halfwise {

class Pages;
class Workspace;

/// The window's menus. Each action is enabled while it can act.
class Menus : public QObject
{
    Q_OBJECT

public:
    Menus(QMainWindow& window, WindowState& state, Controllers& controllers, Prompts& prompts, Workspace& workspace,
          Recents& recents);

    /// Makes the menus' shortcuts work in the text fields of `panels`, which would otherwise take some as editing keys.
    void claimKeysFrom(QWidget& panels);

signals:
    void welcomeToggled();

protected:
    bool eventFilter(QObject* watched, QEvent* event) override;

private:
    using Condition = std::function<bool()>;

    QAction* add(QMenu& menu, const char* name, const QString& text, const QKeySequence& key, Condition isEnabled,
                 const std::function<void()>& slot);
    void addOpening(QMenu& menu, Recents& recents);
    void addSaving(QMenu& menu);
    void addEditing(QMenu& menu);
    void addFormatPresets(QMenu& menu);
    void addRunning(QMenu& menu);
    void addViewing(QMenu& menu);
    void addHelp(QMenu& menu);
    void refresh();

    QMainWindow& m_window;
    WindowState& m_state;
    Controllers& m_controllers;
    Prompts& m_prompts;
    Workspace& m_workspace;
    Pages& m_pages;
    AutoRun m_autoRun{m_state, m_controllers.runs, m_window};
    const Condition m_isFree = [this] { return m_controllers.jobs.acceptsJobs(); };
    const Condition m_isOpen = [this] {
        return m_state.model.tree() && !m_controllers.jobs.isDoing(JobQueue::Kind::Opening);
    };
    const Condition m_canRun = [this] { return m_controllers.runs.canRunModel(); };
    const Condition m_hasSource = [this] { return m_controllers.runs.canUseSource(); };
    const Condition m_canExport = [this] { return m_isFree() && m_isOpen() && !m_state.model.isRecord(); };
    std::vector<std::pair<QAction*, Condition>> m_conditions;
};

} // namespace halfwise
