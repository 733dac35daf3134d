#pragma once

#include "app/gui/state/QtText.h"
#include "core/base/Error.h"

#include <QObject>

#include <functional>

namespace halfwise {

/// Something that the window tells the user, in the banner above the workspace.
struct Message {
    enum class Kind { Success, Note, Warning, Failure };

    /// A button in the banner that offers a next step.
    struct Action {
        QString name;
        std::function<void()> run;
    };

    Kind kind;
    QString text;
    Action action; ///< Empty for a message with no button.
};

/// The one channel through which controllers and pages send messages to the user.
class Messages : public QObject
{
    Q_OBJECT

public:
    void succeed(const QString& text) { emit posted({Message::Kind::Success, text, {}}); }
    void note(const QString& text, const Message::Action& next = {}) { emit posted({Message::Kind::Note, text, next}); }
    void warn(const QString& text, const Message::Action& next = {})
    {
        emit posted({Message::Kind::Warning, text, next});
    }
    void fail(const QString& text, const Message::Action& retry = {})
    {
        emit posted({Message::Kind::Failure, text, retry});
    }

    /// Runs `work`. If it throws an `Error`, posts that as a failure and returns false.
    bool attempt(const std::function<void()>& work)
    {
        try {
            work();
            return true;
        } catch (const Error& error) {
            fail(qt(error.what()));
            return false;
        }
    }

signals:
    void posted(const halfwise::Message& message);
};

} // namespace halfwise
