#pragma once

#include <QLineEdit>

namespace halfwise {

/// No shell stands between a field and the file system, so this expands "~/".
std::string typedPath(const QString& text);

/// A path that is typed, or chosen in a file dialog.
class PathField : public QWidget
{
    Q_OBJECT

public:
    enum class Kind { File, FileOrFolder, NewFile };

    /// `name` is that of its line.
    PathField(const char* name, Kind kind, QString filter, const QString& placeholder = {});

    QLineEdit& line() const { return *m_line; }
    std::string path() const { return typedPath(m_line->text()); }
    void setPath(const std::string& path);
    /// Where the dialog starts while the field is empty.
    void setFolder(const QString& folder) { m_folder = folder; }

signals:
    /// In the dialog, or by leaving the line after an edit.
    void chosen();

private:
    void browse(bool forFolder);

    Kind m_kind;
    QString m_filter;
    QString m_folder;
    QLineEdit* m_line = new QLineEdit;
};

} // namespace halfwise
