#pragma once

#include "app/gui/tasks/FileTasks.h"

#include <QVariant>

namespace halfwise {

/// The choices that the window keeps from one start to the next. They are held in memory, for the window's thread.
class Preferences
{
public:
    /// While it exists, ties the preferences to ~/.config/halfwise/halfwise.conf. It reads that file, so create it
    /// before any window. Changes are then written on another thread.
    class File
    {
    public:
        File();
        ~File();
        File(const File&) = delete;
        File& operator=(const File&) = delete;

    private:
        FileTasks m_writer;
    };

    static QVariant value(const QString& key, const QVariant& fallback = {});
    static void setValue(const QString& key, const QVariant& value);
    /// Edits a list. The file's list gets the same edit, on another thread, so entries of other windows stay.
    static void editList(const QString& key, const std::function<QStringList(const QStringList&)>& edit);
    /// Removes a key, and those that begin with it and a slash.
    static void remove(const QString& key);
};

} // namespace halfwise
