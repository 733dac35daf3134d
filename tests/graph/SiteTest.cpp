#include "core/graph/Site.h"
#include "core/base/JsonFields.h"

#include "core/base/Error.h"

#include <QTest>

using namespace halfwise;

class SiteTest : public QObject
{
    Q_OBJECT

private slots:
    void aPlaceMustLieWithinItsLine()
    {
        Json site = Json::parse(R"({"text": "y = x/10", "simple": true, "knows_torch": true, "expression": [4, 8],
                                    "operands": [], "constants": []})");
        QCOMPARE(Site::fromJson(site)->expression.end, 8);
        for (const char* places : {"[4, 9]", "[5, 4]", "[-1, 4]", "[0.5, 4]", "[0, 7e75]"}) {
            site["expression"] = Json::parse(places);
            QVERIFY_THROWS_EXCEPTION(Error, Site::fromJson(site));
        }
    }
};

QTEST_APPLESS_MAIN(SiteTest)
#include "SiteTest.moc"
