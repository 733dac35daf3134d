#pragma once

#include "app/client/Capture.h"
#include "app/gui/JobRunner.h"
#include "app/gui/sources/AttachForm.h"

#include <QDialog>
#include <QLabel>
#include <QPlainTextEdit>

namespace halfwise {

/// Writes a source for the user's own class, and captures it. It stays open until that has worked, and shows why not.
class AttachDialog : public QDialog
{
    Q_OBJECT

public:
    explicit AttachDialog(QWidget* parent = nullptr);

    /// Empty paths leave their fields as they are.
    void askFor(const std::string& code, const std::string& weights, const std::string& python);
    Attachment attachment() const { return m_form->attachment(); }
    bool isBusy() const { return m_jobs.isBusy(); }
    void reject() override;

signals:
    void captured(const halfwise::Model& model);
    /// The model is no class of the user's.
    void nameWanted();
    void editWanted(const QString& file);

private:
    void readOutline();
    void attach();
    void refresh();
    /// Whether the user has changed the file since this dialog wrote it.
    bool isOutputEdited() const;

    AttachForm* m_form = new AttachForm;
    QLabel* m_status = new QLabel;
    QPlainTextEdit* m_problem = new QPlainTextEdit;
    QPushButton* m_attach = nullptr;
    QPushButton* m_edit = nullptr;
    bool m_isCapturing = false;
    std::string m_written;
    QByteArray m_writtenContent;
    JobRunner m_jobs;
};

} // namespace halfwise
