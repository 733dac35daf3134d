#include "app/gui/state/Preferences.h"

#include <QSettings>

namespace halfwise {
namespace {

struct HeldPreferences {
    QVariantMap values;
    FileTasks* writer = nullptr; ///< Null unless a `Preferences::File` exists.
};

HeldPreferences& heldPreferences()
{
    static HeldPreferences held;
    return held;
}

QSettings openPreferences()
{
    return QSettings(QStringLiteral("halfwise"), QStringLiteral("halfwise"));
}

void writePreferences(const std::function<void(QSettings&)>& change)
{
    if (FileTasks* writer = heldPreferences().writer)
        writer->run([change] {
            QSettings file = openPreferences();
            change(file);
            return FileTasks::Completion();
        });
}

} // namespace

Preferences::File::File()
{
    heldPreferences() = {.writer = &m_writer};
    const QSettings file = openPreferences();
    for (const QString& key : file.allKeys())
        heldPreferences().values.insert(key, file.value(key));
}

Preferences::File::~File()
{
    heldPreferences() = {};
}

QVariant Preferences::value(const QString& key, const QVariant& fallback)
{
    return heldPreferences().values.value(key, fallback);
}

void Preferences::setValue(const QString& key, const QVariant& value)
{
    if (std::exchange(heldPreferences().values[key], value) != value)
        writePreferences([=](QSettings& file) { file.setValue(key, value); });
}

void Preferences::editList(const QString& key, const std::function<QStringList(const QStringList&)>& edit)
{
    heldPreferences().values.insert(key, edit(value(key).toStringList()));
    writePreferences([=](QSettings& file) { file.setValue(key, edit(file.value(key).toStringList())); });
}

void Preferences::remove(const QString& key)
{
    heldPreferences().values.removeIf(
        [&](QVariantMap::iterator entry) { return (entry.key() + '/').startsWith(key + '/'); });
    writePreferences([=](QSettings& file) { file.remove(key); });
}

} // namespace halfwise
