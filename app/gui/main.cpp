// halfwise-gui: the window.

#include "app/gui/MainWindow.h"

#include <QApplication>
#include <QCommandLineParser>

int main(int argc, char** argv)
{
    const QApplication application(argc, argv);
    QApplication::setApplicationName(QStringLiteral("Halfwise"));
    QApplication::setApplicationVersion(QStringLiteral(HALFWISE_VERSION));

    QCommandLineParser parser;
    parser.addHelpOption();
    parser.addVersionOption();
    parser.addPositionalArgument(
        "model", "A checkpoint, a source or a record. Without one, the built-in example opens.", "[model]");
    parser.addPositionalArgument("records", "Records of training runs, to show with it.", "[records...]");
    const QCommandLineOption python("python", "The interpreter that imports the model's code.", "path");
    const QCommandLineOption weights("weights", "Other weights for the model.", "checkpoint");
    parser.addOptions({python, weights});
    parser.process(application);

    halfwise::MainWindow window;
    window.show();
    window.workflow().setPython(parser.value(python).toStdString());
    const QStringList names = parser.positionalArguments();
    const std::string checkpoint = parser.value(weights).toStdString();
    if (!names.isEmpty())
        window.workflow().open({.source = names.first().toStdString(), .weights = checkpoint}, names.mid(1));
    else if (!checkpoint.empty())
        window.workflow().open({checkpoint});
    else
        window.workflow().openFirstExample();
    return QApplication::exec();
}
