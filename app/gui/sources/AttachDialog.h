#pragma once

#include "app/gui/sources/AttachForm.h"
#include "app/gui/tasks/JobQueue.h"
#include "app/sources/Capture.h"

#include <QDialog>
#include <QLabel>
#include <QPlainTextEdit>

namespace halfwise {

/// A dialog that writes a Python file to build the user's model class, and captures it. It stays open after an error.
class AttachDialog : public QDialog
{
    Q_OBJECT

public:
    explicit AttachDialog(QWidget* parent = nullptr);

    /// Opens the dialog with the paths of the model's code, checkpoint and interpreter. "" leaves a field unchanged.
    void askFor(const std::string& code, const std::string& weights, const std::string& python);
    Attachment attachment() const { return m_form->attachment(); }
    bool isBusy() const { return m_jobs.isBusy(); }
    void reject() override;

signals:
    void captured(const halfwise::Model& model);
    /// Emitted when the user prefers to name a hub model or a .pt2 file instead of a class.
    void nameWanted();
    void editWanted(const QString& file);

private:
    void readOutline();
    void attach();
    void refresh();
    /// Returns a test, for another thread, of whether the user has edited the Python file since this dialog wrote it.
    std::function<bool()> deferredIsEdited() const;

    AttachForm* m_form = new AttachForm;
    QLabel* m_status = new QLabel;
    QPlainTextEdit* m_problem = new QPlainTextEdit;
    QPushButton* m_attach = nullptr;
    QPushButton* m_edit = nullptr;
    bool m_isCapturing = false;
    std::string m_written;
    QByteArray m_writtenContent;
    JobQueue m_jobs;
    FileTasks m_files;
};

} // namespace halfwise
