#include "tests/gui/WindowDriver.h"
#include "tests/support/Fixtures.h"

#include <QDockWidget>
#include <QListWidget>
#include <QMessageBox>
#include <QSplitter>

using namespace halfwise;
using namespace halfwise::test;

class ProjectTest : public QObject
{
    Q_OBJECT

    static bool clickRow(WindowDriver& user, const char* name, int row)
    {
        auto& list = user.part<QListWidget>(name);
        QTest::mouseClick(list.viewport(), Qt::LeftButton, {}, list.visualItemRect(list.item(row)).center());
        return user.settle();
    }

    static bool dropFile(WindowDriver& user, QWidget& target, const std::filesystem::path& path)
    {
        QMimeData data;
        data.setUrls({QUrl::fromLocalFile(qt(path.string()))});
        const QPoint place = target.mapTo(&user.window, target.rect().center());
        QDragEnterEvent enter(place, Qt::CopyAction | Qt::MoveAction, &data, Qt::LeftButton, Qt::ShiftModifier);
        QDropEvent drop(place, Qt::CopyAction | Qt::MoveAction, &data, Qt::LeftButton, Qt::ShiftModifier);
        QCoreApplication::sendEvent(user.window.windowHandle(), &enter);
        QCoreApplication::sendEvent(user.window.windowHandle(), &drop);
        return drop.isAccepted() && drop.dropAction() == Qt::CopyAction && user.settle();
    }

    static QFileInfoList recoveryFiles()
    {
        return QDir(qEnvironmentVariable("XDG_DATA_HOME") + "/halfwise/recovery").entryInfoList({"*.halfwise"});
    }

private slots:
    void theWelcomePageOpensNamesExamplesAndRecentFiles()
    {
        const Scratch scratch;
        WindowDriver user;
        QVERIFY(user.enter("hubId", qt(scratch.path("gone.safetensors").string())));
        VERIFY_CONTAINS(user.message(), "gone.safetensors");
        QVERIFY(user.enter("hubId", qt(scratch.writeWeights("a.safetensors", {{"w", {1}}}).string())));
        QVERIFY(user.part<ModuleTreeView>().isVisible());
        QVERIFY(user.trigger("welcome") && clickRow(user, "examples", 0));
        QVERIFY(user.window.state().run.report()->firstError());

        WindowDriver next;
        QCOMPARE(WindowDriver::cellsOf(next.part<QListWidget>("recents")), QStringList{"a.safetensors"});
        QVERIFY(clickRow(next, "recents", 0));
        QCOMPARE(next.totalOf("fp32"), "4 B");
    }

    void aFileOrAPlanIsDroppedAnywhere()
    {
        const Scratch scratch;
        WindowDriver user;
        QVERIFY(dropFile(user, user.part<QLineEdit>("hubId"), scratch.writeWeights("a.safetensors", {{"w", {1}}})));
        QVERIFY(dropFile(user, user.part<Lane>("fp16Lane"), scratch.writeWeights("b.safetensors", {{"w", {1, 2}}})));
        QCOMPARE(user.window.state().model.title(), "b.safetensors");
        Plan::uniform(DType::Fp64).save(scratch.path("plan.json"));
        QVERIFY(dropFile(user, user.part<ModuleTreeView>(), scratch.path("plan.json")));
        QCOMPARE(user.totalOf("fp64"), "16 B");
    }

    void aProjectReopensWholeAfterItsFolderHasMoved()
    {
        const Scratch scratch;
        std::filesystem::create_directory(scratch.path("a"));
        std::filesystem::copy_file(examplePath(), scratch.path("a/model.pt2"));
        WindowDriver user;
        QVERIFY(user.chooseFile("open", scratch.path("a/model.pt2")) && user.trigger("allBf16"));
        QVERIFY(user.trigger("namePlan") && user.enter("planName", "first") && user.trigger("normsInFp32"));
        user.part<QComboBox>("reference").setCurrentText("none");
        QVERIFY(user.chooseFile("savePlan", scratch.path("plan.json")));
        QVERIFY(user.window.isWindowModified() && !user.window.close()); // that file lacks the named plan
        user.part<QMessageBox>().button(QMessageBox::Save)->click();
        QVERIFY(user.settle() && user.enter("fileNameEdit", qt(scratch.path("a/work").string())));
        QVERIFY(!user.window.isVisible());

        std::filesystem::rename(scratch.path("a"), scratch.path("b"));
        WindowDriver next;
        QVERIFY(next.chooseFile("open", scratch.path("b/work.halfwise")));
        QCOMPARE(next.rules(), user.rules());
        QVERIFY(next.window.state().namedPlans.all() ==
                std::vector<NamedPlan>({{"first", Plan::uniform(DType::Bf16)}}));
        QCOMPARE(next.part<QComboBox>("reference").currentText(), "none");
        QVERIFY(!next.window.isWindowModified() && next.trigger("allFp16") && next.trigger("saveProject"));
        QVERIFY(Plan::load(scratch.path("b/work.halfwise")) == Plan::uniform(DType::Fp16));
    }

    void noEditIsLostToAnOpeningOrTakenForSaved()
    {
        const Scratch scratch;
        Project{"theirs", {examplePath()}, true, "true"}.save(scratch.path("theirs.halfwise"));
        WindowDriver user;
        QVERIFY(user.openExample());
        user.window.controllers().opening.open({examplePath()});
        QVERIFY(!user.part<ModuleTreeView>().isEnabled() && !user.part<QAction>("allFp16").isEnabled());
        QVERIFY(user.settle() && user.chooseFile("saveProject", scratch.path("mine.halfwise")));
        user.part<QComboBox>("reference").setCurrentText("none");
        QVERIFY(user.window.isWindowModified() && user.trigger("saveProject") && user.trigger("allBf16"));
        QVERIFY(user.chooseFile("savePlan", scratch.path("plan.json")) && user.window.isWindowModified());

        QVERIFY(user.trigger("saveProject") && user.chooseFile("open", scratch.path("theirs.halfwise")));
        QVERIFY(user.trigger("allFp16"));
        user.part<Banner>("messages").findChild<QPushButton*>()->click();
        VERIFY_CONTAINS(user.part<QMessageBox>().text(), "The project has changes");
    }

    void aProjectRunsNothingUnasked()
    {
        const Scratch scratch;
        Project project{"theirs", {examplePath()}, true, "touch " + scratch.path("ran").string()};
        project.save(scratch.path("theirs.halfwise"));
        WindowDriver user;
        QVERIFY(user.chooseFile("open", scratch.path("theirs.halfwise")));
        VERIFY_CONTAINS(user.message(), "runs the command touch");
        QVERIFY(!std::filesystem::exists(scratch.path("ran")));
        user.part<Banner>("messages").findChild<QPushButton*>()->click();
        QVERIFY(user.settle() && std::filesystem::exists(scratch.path("ran")));

        QCOMPARE(Project({.model = {"a/net.py:build"}}).programs().size(), 1);
        QCOMPARE(
            Project({.model = {.source = "owner/net", .trustRemoteCode = true, .python = "./x"}}).programs().size(), 2);
        QVERIFY(Project({.model = {"owner/net"}}).programs().empty());
    }

    void aDamagedProjectIsRefusedAndAChangedModelKeepsWhatFits()
    {
        const Scratch scratch;
        WindowDriver user;
        for (const auto& [text, complaint] :
             std::map<std::string, QString>{{"{\"halfwise_project\": 2}", "Update Halfwise"},
                                            {"{\"halfwise_project\": 1, \"model\": 3}", "is damaged"},
                                            {"{\"halfwise_project\": 1, \"model\": {}}", "names no model"},
                                            {"[]", "is not a project"}}) {
            QVERIFY(user.chooseFile("open", scratch.write("bad.halfwise", text)));
            VERIFY_CONTAINS(user.message(), complaint);
        }
        Project project{.model = {scratch.writeWeights("a.safetensors", {{"fc.w", {1}}})},
                        .runs = false,
                        .plan = {{{"fc", DType::Fp16}, {"gone", DType::Fp64}}}};
        project.save(scratch.path("old.halfwise"));
        QVERIFY(user.chooseFile("open", scratch.path("old.halfwise")));
        VERIFY_CONTAINS(user.message(), "1 rule could not be carried over, since the model has no such names: gone=");
        QCOMPARE(user.rules(), QStringList{"fc=fp16"});
    }

    void unsavedWorkSurvivesACrashAndNothingElse()
    {
        const Home home;
        QString leftover;
        {
            WindowDriver user;
            QVERIFY(user.openExample() && user.trigger("allBf16"));
            QTRY_COMPARE(recoveryFiles().size(), 1);
            QVERIFY(Recovery::leftovers().empty()); // its window still runs
            leftover = recoveryFiles()[0].dir().filePath("crashed.halfwise");
            QFile::copy(recoveryFiles()[0].filePath(), leftover);
        }
        QCOMPARE(recoveryFiles().size(), 1);
        WindowDriver next;
        next.part<Banner>("leftover").findChild<QPushButton*>()->click();
        QVERIFY(next.settle() && next.window.isWindowModified());
        QCOMPARE(next.rules(), QStringList{"*=bf16"});
        QTRY_VERIFY(!QFile::exists(leftover));
        QCOMPARE(recoveryFiles().size(), 1);
    }

    void theLayoutIsRemembered()
    {
        WindowDriver user;
        QVERIFY(user.openExample());
        auto& modules = user.part<QDockWidget>("modulesDock");
        auto* docks = qobject_cast<QMainWindow*>(modules.parent());
        docks->addDockWidget(Qt::RightDockWidgetArea, &modules);
        docks->resizeDocks({&modules}, {450}, Qt::Horizontal);
        QTRY_COMPARE(modules.width(), 450);
        QVERIFY(user.window.close());

        WindowDriver next;
        QVERIFY(next.openExample());
        auto& restored = next.part<QDockWidget>("modulesDock");
        QTRY_COMPARE(restored.geometry(), modules.geometry());
        QVERIFY(next.trigger("resetDocks"));
        QTRY_COMPARE(restored.x(), 0);
        QVERIFY(restored.close() && next.window.close());

        WindowDriver third;
        QVERIFY(third.openExample() && !third.part<QDockWidget>("modulesDock").isVisible());
        QVERIFY(third.trigger("resetDocks") && third.part<QDockWidget>("modulesDock").isVisible());
    }
};

WINDOW_SUITE(ProjectTest)
#include "ProjectTest.moc"
