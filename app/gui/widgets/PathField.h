#pragma once

#include <QLineEdit>

namespace halfwise {

/// Returns a path that the user has typed, with "~/" expanded as a shell would.
std::string typedPath(const QString& text);

/// Returns the paths that a drag holds, or none unless all are local and there are at most `most`.
QStringList droppedPaths(const QDropEvent& event, int most);
/// Returns the path that a drag holds, or "" unless it holds exactly one local file or folder.
QString droppedPath(const QDropEvent& event);
/// Returns a file dialog's filter for the files that --data and --inputs take.
QString sampleFileFilter();

/// A field for a path, which the user types or chooses in a file dialog.
class PathField : public QWidget
{
    Q_OBJECT

public:
    enum class Kind { File, FileOrFolder, NewFile };

    /// Creates the field, with `name` as the object name of its line edit.
    PathField(const char* name, Kind kind, QString filter, const QString& placeholder = {});

    QLineEdit& line() const { return *m_line; }
    std::string path() const { return typedPath(m_line->text()); }
    void setPath(const std::string& path);
    /// Sets the folder in which the file dialog starts while the field is empty.
    void setFolder(const QString& folder) { m_folder = folder; }

signals:
    /// Emitted when the user chooses a path in the file dialog, or leaves the field after an edit.
    void chosen();

private:
    void browse(bool forFolder);

    Kind m_kind;
    QString m_filter;
    QString m_folder;
    QLineEdit* m_line = new QLineEdit;
};

} // namespace halfwise
