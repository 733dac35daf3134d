#pragma once

#include <QComboBox>
#include <QDialog>
#include <QRadioButton>

namespace halfwise {

/// Asks whether the engine runs locally or on a server, and for the shell command that starts it on the server.
class EngineDialog : public QDialog
{
    Q_OBJECT

public:
    explicit EngineDialog(QWidget* parent = nullptr);

    /// Returns the command that starts the chosen engine, or "" for this computer's engine.
    QString command() const;
    /// Opens the dialog, filled in with the engine command `current`.
    void ask(const QString& current);

private:
    void remember();

    QRadioButton* m_local = new QRadioButton;
    QRadioButton* m_remote = new QRadioButton;
    QComboBox* m_command = new QComboBox;
};

} // namespace halfwise
