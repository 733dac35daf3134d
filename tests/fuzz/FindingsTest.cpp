#include "tests/fuzz/Targets.h"

#include <QDirIterator>
#include <QTest>

/// Replays each input on which a fuzzer has found a fault. The sanitize preset also sees those that do not crash.
class FindingsTest : public QObject
{
    Q_OBJECT

private slots:
    void itIsReadOrRefused_data()
    {
        QTest::addColumn<QString>("path");
        for (QDirIterator file(FINDINGS, QDir::Files, QDirIterator::Subdirectories); file.hasNext();) {
            const QString path = file.next();
            QTest::newRow(qPrintable(QDir(FINDINGS).relativeFilePath(path))) << path;
        }
    }

    void itIsReadOrRefused()
    {
        QFETCH(QString, path);
        QFile file(path);
        QVERIFY(file.open(QFile::ReadOnly));
        const std::string target = QFileInfo(path).dir().dirName().toStdString();
        QVERIFY_THROWS_NO_EXCEPTION(halfwise::fuzz::tryInput(target, file.readAll().toStdString()));
    }
};

QTEST_APPLESS_MAIN(FindingsTest)
#include "FindingsTest.moc"
