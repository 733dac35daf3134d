#pragma once

#include "app/gui/tasks/BackgroundWork.h"

#include <QPushButton>
#include <QTimer>

namespace halfwise {

/// A progress bar with a Cancel button and the name of the stage, which shows while some work is under way.
class ProgressRow : public QWidget
{
public:
    enum class Showing {
        AtOnce,
        IfSlow, ///< For work that usually ends before a user would wonder about it.
    };

    /// Creates a hidden row. `cancelName` is the object name of its button.
    ProgressRow(BackgroundWork& work, Showing showing, const char* cancelName);

    QPushButton& cancelButton() const { return *m_cancel; }

private:
    QPushButton* m_cancel;
    QTimer m_delay;
};

} // namespace halfwise
