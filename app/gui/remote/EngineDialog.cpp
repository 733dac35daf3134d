#include "app/gui/remote/EngineDialog.h"

#include "app/gui/state/Preferences.h"

#include <QBoxLayout>
#include <QDialogButtonBox>
#include <QLabel>
#include <QLineEdit>
#include <QPushButton>
#include <QStyle>

namespace halfwise {
namespace {

const QString kCommandsKey = "engine/commands";

} // namespace

EngineDialog::EngineDialog(QWidget* parent) : QDialog(parent)
{
    setWindowTitle(tr("Engine"));
    m_local->setObjectName("localEngine");
    m_local->setText(tr("Run models on &this computer"));
    m_remote->setObjectName("remoteEngine");
    m_remote->setText(tr("Run them on a &server, whose engine this command starts:"));
    m_command->setObjectName("engineCommand");
    m_command->setAccessibleName(tr("Command"));
    m_command->setEditable(true);
    m_command->setCompleter(nullptr);
    m_command->setInsertPolicy(QComboBox::NoInsert);
    m_command->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
    m_command->setMinimumContentsLength(56);
    m_command->lineEdit()->setPlaceholderText("ssh HOST halfwise/bin/halfwise-engine");

    auto* hint = new QLabel(tr("On a Slurm cluster: ssh LOGIN srun --gpus=1 halfwise/bin/halfwise-engine\n"
                               "The model stays on the server. Open it by name, with its path there.\n"
                               "installer/server builds the folder that the server needs."));
    hint->setForegroundRole(QPalette::PlaceholderText);
    hint->setTextInteractionFlags(Qt::TextSelectableByMouse);

    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Ok | QDialogButtonBox::Cancel);
    connect(buttons, &QDialogButtonBox::accepted, this, &QDialog::accept);
    connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);
    connect(this, &QDialog::accepted, this, &EngineDialog::remember);
    const auto refresh = [this, ok = buttons->button(QDialogButtonBox::Ok)] {
        ok->setText(m_remote->isChecked() ? tr("Connect") : tr("OK"));
        ok->setEnabled(m_local->isChecked() || !command().isEmpty());
    };
    connect(m_remote, &QRadioButton::toggled, this, refresh);
    connect(m_command, &QComboBox::editTextChanged, this, refresh);
    connect(m_remote, &QRadioButton::clicked, m_command, qOverload<>(&QWidget::setFocus));
    connect(m_command->lineEdit(), &QLineEdit::textEdited, m_remote, [this] { m_remote->setChecked(true); });
    connect(m_command, &QComboBox::activated, m_remote, [this] { m_remote->setChecked(true); });

    auto* details = new QVBoxLayout;
    details->setContentsMargins(style()->pixelMetric(QStyle::PM_ExclusiveIndicatorWidth) +
                                    style()->pixelMetric(QStyle::PM_RadioButtonLabelSpacing),
                                0, 0, 6);
    details->addWidget(m_command);
    details->addWidget(hint);
    auto* layout = new QVBoxLayout(this);
    layout->addWidget(m_local);
    layout->addWidget(m_remote);
    layout->addLayout(details);
    layout->addStretch();
    layout->addWidget(buttons);
}

QString EngineDialog::command() const
{
    return m_remote->isChecked() ? m_command->currentText().trimmed() : QString();
}

void EngineDialog::ask(const QString& current)
{
    m_command->clear();
    m_command->addItems(Preferences::value(kCommandsKey).toStringList());
    if (!current.isEmpty())
        m_command->setCurrentText(current);
    (current.isEmpty() ? m_local : m_remote)->setChecked(true);
    m_command->setFocus();
    open();
}

void EngineDialog::remember()
{
    constexpr int kCommandsKept = 8;
    if (command().isEmpty())
        return;
    Preferences::editList(kCommandsKey, [latest = command()](const QStringList& earlier) {
        QStringList commands = QStringList(latest) + earlier;
        commands.removeDuplicates();
        return commands.mid(0, qsizetype{kCommandsKept});
    });
}

} // namespace halfwise
