// The pages that help to choose low-bit formats, on the real widgets and the real engine.

#include "app/gui/formats/HarmMap.h"
#include "tests/gui/WindowDriver.h"
#include "tests/support/Fixtures.h"

using namespace halfwise;
using namespace halfwise::test;

class FormatsPageTest : public QObject
{
    Q_OBJECT

private slots:
    void theMapSharesTheSelectionAndGivesALayerAFormat()
    {
        WindowDriver user;
        QVERIFY(user.openExample() && user.trigger("estimateFormats"));
        const HarmState& harms = user.window.state().harms;
        QVERIFY2(harms.report(), qPrintable(user.message()));
        QCOMPARE(harms.report()->layers.size(), 10);
        VERIFY_CONTAINS(user.part<QLabel>("shownLayer").text(), "Suffers most");
        user.clickInTree("norm");
        QVERIFY(!user.part<QPushButton>("useFormat").isEnabled());

        auto& map = user.part<HarmMap>();
        map.replot();
        QTest::mouseClick(&map, Qt::LeftButton, {}, map.placeOf(2, 0));
        QCOMPARE(user.current(0), "down");
        QCOMPARE(user.part<QLabel>("shownLayer").text(), "blocks.0.down (48 × 192)");
        QTest::mouseDClick(&map, Qt::LeftButton, {}, map.placeOf(2, 0));
        QCOMPARE(user.rules(), QStringList{"blocks.0.down=int8_channel"});
        QCOMPARE(harms.plannedHarm(), harms.report()->layers[2].effects[0].value_or(FormatEffect()).harm);

        QVERIFY(user.press(map, Qt::Key_Left));
        auto& table = user.part<QTableView>("layerFormats");
        QVERIFY(!user.cellsOf(table).contains("mxfp4")); // 32 does not divide 48
        table.selectRow(static_cast<int>(user.cellsOf(table).indexOf("nvfp4")));
        user.part<QPushButton>("useFormat").click();
        QCOMPARE(user.rules().last(), "blocks.0.up=nvfp4");
        QCOMPARE(user.part<Plot>("inputPeaks").sheet().rows.size(), 1 + 48);

        QCOMPARE(harms.staleness(), "");
        QVERIFY(user.trigger("allBf16"));
        VERIFY_CONTAINS(user.part<QLabel>("harmStatus").text(), "dtypes have changed");
    }

    void aMatrixShowsItsErrorsWithNoEngine()
    {
        WindowDriver user;
        QVERIFY(user.openExample());
        user.turnTo("Weights");
        user.part<QTabWidget>("weightViews").setCurrentIndex(1);
        auto& table = user.part<QTableView>("matrixFormats");
        user.clickInTree("head");
        QTRY_VERIFY(table.model()->rowCount() > 0);
        QCOMPARE(user.cellsOf(table).first(), "int8_channel");
        constexpr int kErrorColumn = 3;
        const QStringList errors = user.cellsOf(table, kErrorColumn);
        const double finest = errors.first().chopped(1).toDouble(); // without its percent sign
        QVERIFY(finest > 0 && finest * 10 < errors.last().chopped(1).toDouble());
        user.clickInTree("norm");
        QCOMPARE(table.model()->rowCount(), 0);
    }
};

WINDOW_SUITE(FormatsPageTest)
#include "FormatsPageTest.moc"
