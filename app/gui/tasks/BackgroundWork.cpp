#include "app/gui/tasks/BackgroundWork.h"

#include "app/gui/state/QtText.h"

namespace halfwise {

Progress BackgroundWork::progressOf(const std::stop_token& stop)
{
    const auto listener = [this, stop](double fraction, const std::string& stage) {
        const auto show = [=, this] {
            if (!stop.stop_requested())
                emit progressed(fraction, qt(stage));
        };
        QMetaObject::invokeMethod(this, show, Qt::QueuedConnection);
    };
    return {listener, stop};
}

} // namespace halfwise
