#include "core/graph/Site.h"

#include "core/base/JsonFields.h"

#include <QTest>

using namespace halfwise;

class SiteTest : public QObject
{
    Q_OBJECT

private slots:
    void aPlaceMustLieWithinItsLine()
    {
        Json site = Json::parse(R"({"text": "y = x/10", "simple": true, "knows_torch": true, "expression": [4, 8],
                                    "witness": "x", "operands": [], "constants": []})");
        QCOMPARE(readSite(site)->expression.end, 8);
        for (const char* patch : {R"({"operands": [[4, 9, "name"]]})", R"({"constants": [[6, 9, false]]})",
                                  R"({"callee": [0, 9]})", R"({"arguments": [[9, 9]]})"}) {
            Json damaged = site;
            damaged.update(Json::parse(patch));
            QVERIFY_THROWS_EXCEPTION(std::runtime_error, readSite(damaged));
        }
        for (const char* places : {"[4, 9]", "[5, 4]", "[-1, 4]", "[0.5, 4]", "[0, 7e75]"}) {
            site["expression"] = Json::parse(places);
            QVERIFY_THROWS_EXCEPTION(std::exception, readSite(site));
        }
    }
};

QTEST_APPLESS_MAIN(SiteTest)
#include "SiteTest.moc"
