#pragma once

#include "app/gui/state/QtText.h"
#include "core/base/Error.h"

#include <QObject>

#include <functional>

namespace halfwise {

class JobQueue;
struct WindowState;

/// What a message is about, which decides when it is withdrawn. None outlasts the opening of another model or capture.
enum class About {
    Model,   ///< The open model, whatever its plan.
    Plan,    ///< The current plan and settings. An edit or an undo withdraws the message.
    Request, ///< The user's last request, whatever the plan. The next job that they ask for withdraws the message.
    Outcome, ///< What came of the last request under the current plan. An edit or the next job withdraws the message.
};

/// Something that the window tells the user, in the banner above the workspace.
struct Message {
    enum class Kind { Success, Note, Warning, Failure };

    /// A button in the banner that offers a next step.
    struct Action {
        QString name;
        std::function<void()> run;
    };

    Kind kind;
    About about;
    QString text;
    Action action; ///< Empty for a message with no button.
};

/// The one channel through which controllers and pages send messages to the user. It holds one message at a time, and
/// withdraws that when its cause has gone.
class Messages : public QObject
{
    Q_OBJECT

public:
    /// Identifies a message that has been posted. 0 is none.
    using Id = int;

    Messages(const WindowState& state, const JobQueue& jobs);

    /// Reports a success. Its button, if it has one, shows as the window's next step.
    Id succeed(const QString& text, const Message::Action& next = {})
    {
        return post({Message::Kind::Success, About::Outcome, text, next});
    }
    Id note(About about, const QString& text, const Message::Action& next = {})
    {
        return post({Message::Kind::Note, about, text, next});
    }
    Id warn(About about, const QString& text, const Message::Action& next = {})
    {
        return post({Message::Kind::Warning, about, text, next});
    }
    Id fail(About about, const QString& text, const Message::Action& retry = {})
    {
        return post({Message::Kind::Failure, about, text, retry});
    }
    /// Withdraws a message whose cause only its sender can see go, and returns false if it is no longer shown.
    bool withdraw(Id message);

    /// Runs `work`. If it throws an `Error`, posts that as a failure and returns false.
    bool attempt(const std::function<void()>& work);

signals:
    void posted(const halfwise::Message& message);
    void withdrawn();

private:
    Id post(const Message& message);
    void withdrawIfAbout(About cause);

    Id m_last = 0;
    std::optional<About> m_about; ///< What the last message is about, until it is withdrawn.
};

} // namespace halfwise
