#pragma once

#include <QSettings>

namespace halfwise {

/// What the window remembers, in ~/.config/halfwise/halfwise.conf.
class Settings : public QSettings
{
public:
    Settings() : QSettings(QStringLiteral("halfwise"), QStringLiteral("halfwise")) {}
};

} // namespace halfwise
