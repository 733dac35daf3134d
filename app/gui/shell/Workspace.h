#pragma once

#include "app/gui/shell/Dock.h"
#include "app/gui/shell/Pages.h"

#include <QMainWindow>

namespace halfwise {

/// What the window shows of an open model: the verdict, the lanes, and the pages among their docks.
class Workspace : public QWidget
{
    Q_OBJECT

public:
    Workspace(WindowState& state, Controllers& controllers, WeightScan& scan, QWidget* parent = nullptr);

    Pages& pages() const { return *m_pages; }
    /// Returns the View menu's actions for the docks.
    QList<QAction*> dockActions() const { return {&m_modules->action(), &m_rules->action(), &m_findings->action()}; }
    void focusFilter();
    void focusNewRule();

    QByteArray saveDocks() const { return m_docks->saveState(); }
    /// Returns the names of the docks that the user has closed.
    QStringList closedDocks() const;
    /// Puts the docks where `saveDocks` found them, or, given nothing, in their first places, and closes those named.
    void restoreDocks(const QByteArray& saved, const QStringList& closed = {});

signals:
    /// Asks for what a menu's action does, by that action's name.
    void actionRequested(const char* name);
    void sourceRequested();

protected:
    void showEvent(QShowEvent* event) override;

private:
    void addVerdict(WindowState& state, Controllers& controllers);
    void addDocks(WindowState& state, Controllers& controllers);
    void sizeDocks();

    /// Made first, so that its rows follow a newly opened model before another part resizes it.
    QWidget* m_tree;
    Pages* m_pages;
    QMainWindow* m_docks = new QMainWindow;
    Dock* m_modules = nullptr;
    Dock* m_rules = nullptr;
    Dock* m_findings = nullptr;
    bool m_areDocksSized = false;
};

} // namespace halfwise
