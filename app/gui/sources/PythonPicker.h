#pragma once

#include "app/gui/tasks/FileTasks.h"

#include <QComboBox>

namespace halfwise {

/// Chooses the Python that imports a model's code: Halfwise's own, an environment that was found, or any other.
class PythonPicker : public QWidget
{
    Q_OBJECT

public:
    PythonPicker();

    /// Returns the path of the chosen interpreter, or "" for Halfwise's own.
    std::string interpreter() const;
    void setInterpreter(const std::string& path);
    /// Adds to the list the Python environments that belong to the code in this folder.
    void lookNear(const QString& folder);

signals:
    void chosen();

private:
    QComboBox* m_box = new QComboBox;
    FileTasks m_files;
};

} // namespace halfwise
