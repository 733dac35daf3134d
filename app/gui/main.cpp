// halfwise-gui: the window.

#include "app/gui/shell/MainWindow.h"
#include "app/gui/shell/Theme.h"
#include "app/process/Installation.h"

#include <QApplication>
#include <QCommandLineParser>

int main(int argc, char** argv)
{
    const QApplication application(argc, argv);
    QApplication::setApplicationName(QStringLiteral("Halfwise"));
    QApplication::setDesktopFileName(QStringLiteral("halfwise"));
    QApplication::setApplicationVersion(QStringLiteral(HALFWISE_VERSION));

    QCommandLineParser parser;
    parser.addHelpOption();
    parser.addVersionOption();
    parser.addPositionalArgument("model", "A checkpoint, a source, a project or a record.", "[model]");
    parser.addPositionalArgument("records", "Records of training runs, to show with it.", "[records...]");
    const QCommandLineOption python("python", "The interpreter that imports the model's code.", "path");
    const QCommandLineOption weights("weights", "Other weights for the model.", "checkpoint");
    const QCommandLineOption engine("engine", "Starts the engine, such as 'ssh HOST halfwise-engine'.", "command");
    parser.addOptions({python, weights, engine});
    parser.process(application);

    // ssh would otherwise ask for a password on a terminal, which nobody is watching.
    if (qEnvironmentVariableIsEmpty("SSH_ASKPASS"))
        qputenv("SSH_ASKPASS", halfwise::programPath("halfwise-askpass").c_str());
    if (qEnvironmentVariableIsEmpty("SSH_ASKPASS_REQUIRE"))
        qputenv("SSH_ASKPASS_REQUIRE", "force");

    halfwise::installStyle();
    halfwise::MainWindow window;
    window.show();
    window.state().settings.setPython(parser.value(python).toStdString());
    window.state().settings.setEngine(parser.value(engine).trimmed().toStdString());
    const QStringList names = parser.positionalArguments();
    const std::string checkpoint = parser.value(weights).toStdString();
    if (!names.isEmpty())
        window.controllers().opening.open({.source = names.first().toStdString(), .weights = checkpoint}, names.mid(1));
    else if (!checkpoint.empty())
        window.controllers().opening.open({checkpoint});
    return QApplication::exec();
}
