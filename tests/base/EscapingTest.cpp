#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"

#include <QProcess>
#include <QRandomGenerator>
#include <QTest>

#include <algorithm>

using namespace halfwise;

namespace {

/// Of the characters that shells, terminals and JSON treat in some special way.
QString randomName(QRandomGenerator& random)
{
    static const QList<uint> alphabet =
        QStringLiteral(u"ax0 '\"\\$`!*=-~\n\t\x1b\x7f\u009b\u00e9\u202e\u200b\u2028\u540d\U0001F600\U000E0041")
            .toUcs4();
    std::u32string name(random.bounded(8U), U'\0');
    for (char32_t& character : name)
        character = alphabet.at(random.bounded(alphabet.size()));
    return QString::fromStdU32String(name);
}

bool hasHiddenCharacter(const std::string& text)
{
    return std::ranges::any_of(QString::fromStdString(text).toUcs4(), [](char32_t character) {
        const QChar::Category category = QChar::category(character);
        return category == QChar::Other_Control || category == QChar::Other_Format ||
               category == QChar::Separator_Line || category == QChar::Separator_Paragraph;
    });
}

} // namespace

class EscapingTest : public QObject
{
    Q_OBJECT

private slots:
    void hiddenCharactersAreSpelledOut()
    {
        QCOMPARE(printable("a\n\u009b\u00e9\U000E0041\x9b\xc3"), "a\\x0a\\u009b\u00e9\\U000e0041\\x9b\\xc3");
        QCOMPARE(printable("a\n\t", "\n"), "a\n\\x09");
    }

    void everyControlAndFormatCharacterIsHidden()
    {
        std::u32string all;
        for (char32_t character = 0; character <= QChar::LastValidCodePoint; ++character)
            all += QChar::isSurrogate(character) ? U'a' : character;
        QVERIFY(!hasHiddenCharacter(printable(QString::fromStdU32String(all).toStdString())));
    }

    void aNameStaysOnItsLineOfAMessage()
    {
        const Error inner = badInput("'{}' is wrong.\nMend it.", std::string("a\nb"));
        QCOMPARE(badInput("{}: {}", 7, inner.what()).what(), "7: 'a\\x0ab' is wrong.\nMend it.");
    }

    void bashAndJsonReadBackAnyName()
    {
        QRandomGenerator random(17);
        std::string script = "printf '%s\\0'";
        std::string wanted;
        for (int trial = 0; trial < 500; ++trial) {
            const std::string name = randomName(random).toStdString();
            QVERIFY(!hasHiddenCharacter(dumpJson(name)));
            QCOMPARE(parseJson(dumpJson(name), "It").get<std::string>(), name);
            script += ' ' + shellWord(name);
            wanted += name + '\0';
        }
        QVERIFY(!hasHiddenCharacter(script));
        QProcess bash;
        bash.start("bash", {"-c", QString::fromStdString(script)});
        QVERIFY(bash.waitForFinished());
        QCOMPARE(bash.readAllStandardOutput().toStdString(), wanted);
    }
};

QTEST_GUILESS_MAIN(EscapingTest)
#include "EscapingTest.moc"
