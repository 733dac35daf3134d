// halfwise-askpass: puts a question of ssh's to the user, for a window that has no terminal. See SSH_ASKPASS in ssh(1).

#include <QApplication>
#include <QInputDialog>
#include <QLabel>
#include <QMessageBox>
#include <QPushButton>

#include <cstdio>

namespace {

const QString kTitle = "Log In – Halfwise";

bool agrees(const QString& question, bool isNotice)
{
    QMessageBox box(isNotice ? QMessageBox::Information : QMessageBox::Question, kTitle, question,
                    isNotice ? QMessageBox::Close : QMessageBox::Yes | QMessageBox::No);
    box.setTextFormat(Qt::PlainText);
    box.setTextInteractionFlags(Qt::TextSelectableByMouse);
    box.setDefaultButton(QMessageBox::No);
    return box.exec() == QMessageBox::Yes;
}

std::optional<QString> secretFor(const QString& question)
{
    QInputDialog dialog;
    dialog.setWindowTitle(kTitle);
    dialog.setLabelText(question);
    dialog.setTextEchoMode(QLineEdit::Password);
    for (QLabel* label : dialog.findChildren<QLabel*>())
        label->setTextFormat(Qt::PlainText);
    dialog.resize(dialog.fontMetrics().averageCharWidth() * 56, 0);
    return dialog.exec() == QDialog::Accepted ? std::optional(dialog.textValue()) : std::nullopt;
}

} // namespace

int main(int argc, char** argv)
{
    const QString question = QString::fromLocal8Bit(argc > 1 ? argv[1] : "").trimmed();
    // The window shows the last line on standard error as ssh's own.
    qInstallMessageHandler([](QtMsgType type, const QMessageLogContext& /*context*/, const QString& text) {
        if (type == QtFatalMsg)
            std::fprintf(stderr, "halfwise-askpass: %s\n", qPrintable(text));
    });
    int withoutQuestion = 1; // it comes from the server, and is no option of Qt's
    const QApplication application(withoutQuestion, argv);

    const QString kind = qEnvironmentVariable("SSH_ASKPASS_PROMPT");
    std::optional<QString> answer;
    if (kind == "confirm" || kind == "none")
        return agrees(question, kind == "none") ? 0 : 1;
    if (const qsizetype choices = question.lastIndexOf(" (yes/no"); choices >= 0)
        answer = agrees(question.left(choices) + '?', false) ? "yes" : "no";
    else
        answer = secretFor(question);
    if (answer)
        std::puts(answer->toLocal8Bit().constData());
    return answer ? 0 : 1;
}
