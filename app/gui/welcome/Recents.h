#pragma once

#include "app/gui/state/WindowState.h"

namespace halfwise {

/// Keeps the list of the models and projects that were opened last, in this window or an earlier one.
class Recents : public QObject
{
    Q_OBJECT

public:
    struct Entry {
        Project project; ///< A project with no plans, which names the recent model and its engine.
        QString file;    ///< The project's file, or "" for a model that was opened by itself.

        QString title() const;
        QString place() const;
    };

    explicit Recents(WindowState& state);

    /// Returns the recently opened models and projects, the latest first.
    static std::vector<Entry> all();
    /// Returns those of `all` whose files `lookForFiles` has not found missing.
    std::vector<Entry> present() const;
    void lookForFiles();
    void clear();

signals:
    void changed();

private:
    void addOpenModel();
    /// Puts an entry first. With `replacesFirst`, it takes the place of the checkpoint that has just got its model.
    void add(const Entry& fresh, bool replacesFirst);

    WindowState& m_state;
    /// The title of the last bare checkpoint opened. Attaching a model to it replaces its entry in the recent list.
    QString m_bareTitle;
    QStringList m_missing; ///< The places of the entries whose files have gone.
    FileTasks m_files;
};

} // namespace halfwise
