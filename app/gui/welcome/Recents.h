#pragma once

#include "app/gui/state/WindowState.h"

namespace halfwise {

/// Keeps the list of the models and projects that were opened last, in this window or an earlier one.
class Recents : public QObject
{
    Q_OBJECT

public:
    struct Entry {
        Project project; ///< Names the model and its engine, and holds no plans.
        QString file;    ///< The project's file, or "" for a model that was opened by itself.

        QString title() const;
        QString place() const;
    };

    explicit Recents(WindowState& state);

    /// Returns the entries whose files still exist, the latest first.
    static std::vector<Entry> all();
    void clear();

signals:
    void changed();

private:
    void addOpenModel();

    WindowState& m_state;
    /// The title of the bare checkpoint that was opened last, whose entry gives way to that of its attached model.
    QString m_bareTitle;
};

} // namespace halfwise
