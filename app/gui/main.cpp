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
    parser.process(application);

    halfwise::MainWindow window;
    window.show();
    if (parser.positionalArguments().isEmpty())
        window.workflow().openFirstExample();
    else
        window.workflow().open({parser.positionalArguments().first().toStdString()},
                               parser.positionalArguments().mid(1));
    return QApplication::exec();
}
