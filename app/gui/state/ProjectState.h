#pragma once

#include "app/gui/state/plan/NamedPlans.h"

namespace halfwise {

/// The project file that the open work is saved in, and whether the work has changed since.
class ProjectState : public QObject
{
    Q_OBJECT

public:
    ProjectState(QUndoStack& history, NamedPlans& namedPlans) : m_history(history), m_namedPlans(namedPlans) {}

    /// Returns the project's path, or "" until the work is saved as a project or opened from one.
    const QString& file() const { return m_file; }
    /// True if the current plan is neither saved nor exported, or the named plans are not saved.
    bool hasUnsavedPlans() const { return !m_history.isClean() || !m_namedPlans.isSaved(); }

    void markSaved(const QString& file)
    {
        m_file = file;
        m_namedPlans.markSaved();
        m_history.setClean();
        emit saved();
    }
    /// Marks the current plan as saved after it is exported or written to a plan file, unless a project file is open.
    void markPlanWritten()
    {
        if (m_file.isEmpty())
            m_history.setClean();
    }
    /// Marks the open project file, if any, as having unsaved changes after the run settings change.
    void markSettingsChanged()
    {
        if (!m_file.isEmpty())
            m_history.resetClean();
    }
    void reset(const QString& file) { m_file = file; }

signals:
    void saved();

private:
    QUndoStack& m_history;
    NamedPlans& m_namedPlans;
    QString m_file;
};

} // namespace halfwise
