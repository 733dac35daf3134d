#pragma once

#include "app/gui/AutoRun.h"
#include "app/gui/Prompts.h"
#include "app/gui/projects/Recents.h"

#include <QMainWindow>

namespace halfwise {

class Pages;

/// The window's menus and its toolbar. Each action is enabled while it can act.
class Menus : public QObject
{
    Q_OBJECT

public:
    Menus(QMainWindow& window, Document& document, Workflow& workflow, Prompts& prompts, Pages& pages,
          Recents& recents);

    QToolBar& toolBar() const { return *m_toolBar; }

    /// Text fields would keep some of the menus' keys for editing, as a terminal does.
    void claimKeysFrom(QWidget& panels);

signals:
    void welcomeToggled();
    void filterWanted();
    void newRuleWanted();

protected:
    bool eventFilter(QObject* watched, QEvent* event) override;

private:
    using Condition = std::function<bool()>;

    QAction* add(QMenu& menu, const char* name, const QString& text, const QKeySequence& key, Condition isEnabled,
                 const std::function<void()>& slot);
    void addOpening(QMenu& menu, Recents& recents);
    void addSaving(QMenu& menu);
    void addEditing(QMenu& menu);
    void addRunning(QMenu& menu);
    void addViewing(QMenu& menu);
    void addHelp(QMenu& menu);
    void buildToolBar();
    void refresh();

    QMainWindow& m_window;
    Document& m_document;
    Workflow& m_workflow;
    Prompts& m_prompts;
    Pages& m_pages;
    AutoRun m_autoRun{m_document, m_workflow, m_window};
    const Condition m_isFree = [this] { return m_workflow.acceptsJobs(); };
    const Condition m_isOpen = [this] { return m_document.tree() && !m_workflow.isOpening(); };
    const Condition m_canExport = [this] { return m_isFree() && m_isOpen() && !m_document.isRecord(); };
    std::vector<std::pair<QAction*, Condition>> m_conditions;
    QToolBar* m_toolBar = nullptr;
};

} // namespace halfwise
