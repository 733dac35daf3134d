#pragma once

#include <QComboBox>
#include <QDialog>
#include <QRadioButton>

namespace halfwise {

/// Asks where the engine runs. It remembers the commands that were used, also from one start to the next.
class EngineDialog : public QDialog
{
    Q_OBJECT

public:
    explicit EngineDialog(QWidget* parent = nullptr);

    /// Empty for this computer.
    QString command() const;
    /// `current` is the command in use.
    void ask(const QString& current);

private:
    void remember();

    QRadioButton* m_local = new QRadioButton;
    QRadioButton* m_remote = new QRadioButton;
    QComboBox* m_command = new QComboBox;
};

} // namespace halfwise
