// WindowSuites SUITE [Qt Test's arguments]

#include "tests/gui/Suites.h"

#include <QApplication>
#include <QTest>

QMap<QString, QObject* (*)()>& halfwise::test::windowSuites()
{
    static QMap<QString, QObject* (*)()> suites;
    return suites;
}

int main(int argc, char** argv)
{
    const QApplication application(argc, argv);
    const QStringList arguments = QApplication::arguments().mid(1);
    const auto make = halfwise::test::windowSuites().value(arguments.value(0));
    if (!make)
        qFatal("Name one of these suites: %s", qPrintable(halfwise::test::windowSuites().keys().join(", ")));
    return QTest::qExec(std::unique_ptr<QObject>(make()).get(), arguments);
}
