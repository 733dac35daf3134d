#pragma once

#include "app/gui/state/NamedPlans.h"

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
    /// Notes that an export or a plan file now holds the current plan. That counts as saved only with no project file.
    void markPlanWritten()
    {
        if (m_file.isEmpty())
            m_history.setClean();
    }
    /// Notes a change of the run settings, which only a project file holds.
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
