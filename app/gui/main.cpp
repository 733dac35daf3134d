// halfwise-gui: the window.

#include "app/gui/shell/MainWindow.h"
#include "app/gui/shell/Theme.h"
#include "app/gui/state/Preferences.h"
#include "app/process/Installation.h"

#include <QApplication>
#include <QCommandLineParser>

namespace {

QString optionName(const halfwise::Option<halfwise::CaptureRequest>& option)
{
    return halfwise::qt(option.name().substr(2));
}

void addModelOptions(QCommandLineParser& parser)
{
    for (const auto& option : halfwise::kSourceOptions) {
        if (halfwise::isCommonOption(option))
            parser.addOption({optionName(option), option.help, option.valueName});
    }
}

halfwise::CaptureRequest modelNamedIn(const QCommandLineParser& parser)
{
    halfwise::CaptureRequest model{parser.positionalArguments().value(0).toStdString()};
    for (const auto& option : halfwise::kSourceOptions) {
        if (!halfwise::isCommonOption(option))
            continue;
        if (option.flag)
            model.*option.flag = parser.isSet(optionName(option));
        else
            option.set(model, parser.value(optionName(option)).toStdString());
    }
    return model;
}

} // namespace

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
    addModelOptions(parser);
    const QCommandLineOption engine("engine", "Starts the engine, such as 'ssh HOST halfwise-engine'.", "command");
    parser.addOption(engine);
    parser.process(application);

    // ssh would otherwise ask for a password on a terminal, which nobody is watching.
    if (qEnvironmentVariableIsEmpty("SSH_ASKPASS"))
        qputenv("SSH_ASKPASS", halfwise::programPath("halfwise-askpass").c_str());
    if (qEnvironmentVariableIsEmpty("SSH_ASKPASS_REQUIRE"))
        qputenv("SSH_ASKPASS_REQUIRE", "force");

    const halfwise::Preferences::File preferences;
    halfwise::installStyle();
    halfwise::MainWindow window;
    window.show();
    const halfwise::CaptureRequest model = modelNamedIn(parser);
    window.state().settings.setPython(model.python);
    window.state().settings.setEngine(parser.value(engine).trimmed().toStdString());
    if (!model.source.empty())
        window.controllers().opening.open(model, parser.positionalArguments().mid(1));
    else if (!model.weights.empty())
        window.controllers().opening.open({model.weights});
    return QApplication::exec();
}
