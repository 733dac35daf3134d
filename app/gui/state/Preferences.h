#pragma once

#include <QSettings>

namespace halfwise {

/// The choices that the window keeps from one start to the next, in ~/.config/halfwise/halfwise.conf.
class Preferences : public QSettings
{
public:
    Preferences() : QSettings(QStringLiteral("halfwise"), QStringLiteral("halfwise")) {}
};

} // namespace halfwise
