// The window's work on files: which thread does it, how it shows, and what cancelling leaves.

#include "app/gui/graph/GraphView.h"
#include "app/jobs/exporting/SaveJob.h"
#include "tests/gui/WindowDriver.h"
#include "tests/support/Fixtures.h"

#include <QProgressBar>
#include <QSemaphore>

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>

using namespace halfwise;
using namespace halfwise::test;

namespace {

/// The paths that this thread opens or deletes, while a test collects them.
thread_local QStringList* touchedPaths = nullptr;

/// Keeps a window's file thread busy, as a slow disk does, until it is destroyed.
class StalledDisk
{
public:
    explicit StalledDisk(WindowDriver& user)
    {
        user.window.controllers().files.run([gate = m_gate] {
            gate->acquire();
            return FileTasks::Completion();
        });
    }
    ~StalledDisk() { m_gate->release(); }

private:
    std::shared_ptr<QSemaphore> m_gate = std::make_shared<QSemaphore>();
};

QStringList namesIn(const Scratch& folder)
{
    return QDir(qt(folder.path("").string())).entryList(QDir::Files | QDir::Hidden);
}

/// Opens the example, and gives it a run and a training run.
bool runAndTrain(WindowDriver& user)
{
    if (!user.openExample() || !user.trigger("run"))
        return false;
    user.window.controllers().training.train({.steps = 60});
    return user.settle();
}

/// Saves what the name's suffix or stem stands for, as its dialog would.
void saveByName(WindowDriver& user, const std::filesystem::path& file)
{
    Controllers& controllers = user.window.controllers();
    const QString path = qt(file.string());
    if (path.endsWith(".json"))
        controllers.plans.save(path);
    else if (path.endsWith(".halfwise"))
        controllers.projects.save(path);
    else if (path.endsWith(".html"))
        controllers.projects.saveReport(path);
    else
        controllers.records.save(
            file.stem() == "run" ? RecordController::Subject::Run : RecordController::Subject::Training, path);
}

constexpr std::array kSavedNames{"plan.json", "report.html", "run.h5", "training.h5", "work.halfwise"};

} // namespace

// These take the place of the C library's functions, for Qt too, so that a test can tell which thread uses a file.
extern "C" int notedOpen(const char* path, int flags, ...) __asm__("open");
extern "C" [[gnu::alias("open")]] int notedOpen64(const char* path, int flags, ...) __asm__("open64");
extern "C" int notedUnlink(const char* path) __asm__("unlink");

int notedOpen(const char* path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    const mode_t mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    if (touchedPaths)
        *touchedPaths += path;
    return static_cast<int>(::syscall(SYS_openat, AT_FDCWD, path, flags, mode));
}

int notedUnlink(const char* path)
{
    if (touchedPaths)
        *touchedPaths += path;
    return ::unlinkat(AT_FDCWD, path, 0);
}

class FileWorkTest : public QObject
{
    Q_OBJECT

private slots:
    void theWindowsThreadLeavesFilesAlone()
    {
        const Scratch scratch;
        const Home home;
        std::filesystem::copy_file(examplePath(), scratch.path("model.pt2"));
        QStringList touched;
        const auto own = [&] {
            return touched.filter(qt(scratch.path("").string())) + touched.filter(home.path()) +
                   touched.filter(qt(examplePath().parent_path().string()));
        };
        touchedPaths = &touched;
        const auto stopNoting = qScopeGuard([] { touchedPaths = nullptr; });
        {
            WindowDriver user;
            Controllers& controllers = user.window.controllers();
            controllers.opening.open({scratch.path("model.pt2")});
            QVERIFY(user.settle() && user.trigger("allFp16") && user.trigger("run") && user.trigger("autoRun"));
            QTRY_VERIFY(user.part<GraphView>().level());
            QTRY_VERIFY(QFileInfo::exists(home.path() + "/halfwise/recovery"));
            QVERIFY(user.trigger("undo"));
            controllers.training.train({.steps = 2});
            QVERIFY(user.settle());
            for (const char* name : kSavedNames)
                saveByName(user, scratch.path(name));
            QVERIFY(user.settle());
            controllers.plans.load(qt(scratch.path("plan.json").string()));
            for (const char* name : {"training.h5", "run.h5", "work.halfwise"}) {
                QVERIFY(user.settle());
                controllers.opening.open({scratch.path(name)});
            }
            QVERIFY(user.settle() && !user.window.state().project.file().isEmpty() && user.window.close());
        }
        QCOMPARE(own(), QStringList());
        QCOMPARE(namesIn(scratch).size(), 6);
        QVERIFY(QDir(home.path() + "/halfwise/recovery").isEmpty());

        QVERIFY(QFile(qt(scratch.path("plan.json").string())).remove());
        QVERIFY(QFile(qt(scratch.path("run.h5").string())).open(QFile::ReadOnly));
        const MappedFile mapped(scratch.path("model.pt2"));
        QCOMPARE(own().size(), 3); // so the thread's files are noted indeed
    }

    void preferencesReachTheirFileAndKeepAnotherWindowsEntries()
    {
        const Home home;
        const auto stored = [](const QString& key) { return QSettings("halfwise", "halfwise").value(key); };
        QSettings("halfwise", "halfwise").setValue("list", QStringList{"theirs"});
        Preferences::editList("list", [](const QStringList& earlier) { return QStringList{"ours"} + earlier; });
        for (const char* key : {"tree/size", "trees"})
            Preferences::setValue(key, 3);
        Preferences::remove("tree");
        QVERIFY(!Preferences::value("tree/size").isValid() && Preferences::value("trees") == 3);
        QVERIFY(WindowDriver::finishFileTasks());
        QVERIFY(!stored("tree/size").isValid() && stored("trees") == 3);
        QCOMPARE(stored("list").toStringList(), QStringList({"ours", "theirs"}));
    }

    void aSlowSaveShowsAndCanBeCancelled()
    {
        const Scratch scratch;
        WindowDriver user;
        QVERIFY(runAndTrain(user));
        auto& cancel = user.part<QPushButton>("cancelFileTask");
        for (const char* name : kSavedNames) {
            {
                const StalledDisk disk(user);
                saveByName(user, scratch.path(name));
                QTRY_VERIFY(cancel.isVisible());
                QCOMPARE(cancel.parentWidget()->findChild<QLabel*>()->text(), "Saving " + qt(name));
                QTest::mouseClick(&cancel, Qt::LeftButton);
            }
            QVERIFY(user.settle() && !cancel.isVisible());
            QCOMPARE(user.message(), "");
            QCOMPARE(namesIn(scratch), QStringList());
        }

        {
            const StalledDisk disk(user);
            saveByName(user, scratch.path("first.json"));
            saveByName(user, scratch.path("second.json"));
            cancel.click();
        }
        QVERIFY(user.settle());
        QCOMPARE(namesIn(scratch), QStringList("second.json"));
    }

    void aRecordThatIsStoppedPartWayLeavesTheOldFile()
    {
        const Scratch scratch;
        WindowDriver user;
        QVERIFY(runAndTrain(user) && user.chooseFile("saveRecord", scratch.path("old.h5")));
        const WindowState& state = user.window.state();
        const std::filesystem::path path = scratch.path("old.h5");
        const std::string old = scratch.read("old.h5");
        const std::array<std::function<void(const Progress&)>, 2> saves{
            [&](const Progress& progress) { state.training.current()->record->copyTo(path, progress); },
            [&](const Progress& progress) {
                saveRunRecord(*state.run.result(), "model", state.model.tree(), path, {}, progress);
            }};
        for (const auto& save : saves) {
            std::stop_source stop;
            double reached = 0;
            const auto stopOnceBegun = [&](double fraction, const std::string& /*stage*/) {
                reached = fraction;
                if (fraction > 0)
                    stop.request_stop();
            };
            QVERIFY_THROWS_EXCEPTION(Error, save({stopOnceBegun, stop.get_token()}));
            QVERIFY(reached > 0 && reached < 1);
            QVERIFY(scratch.read("old.h5") == old);
            QCOMPARE(namesIn(scratch), QStringList("old.h5"));
        }

        saveByName(user, scratch.path("whole.h5"));
        QVERIFY(user.settle());
        QCOMPARE(user.part<QPushButton>("cancelFileTask").parentWidget()->findChild<QProgressBar*>()->text(), "100%");

        QVERIFY(user.chooseFile("open", scratch.path("whole.h5")));
        rlimit usual{};
        ::getrlimit(RLIMIT_FSIZE, &usual);
        const auto restore = qScopeGuard([&] { ::setrlimit(RLIMIT_FSIZE, &usual); });
        const rlimit half{std::filesystem::file_size(scratch.path("whole.h5")) / 2, usual.rlim_max};
        ::setrlimit(RLIMIT_FSIZE, &half);
        saveByName(user, path);
        QVERIFY(user.settle());
        VERIFY_CONTAINS(user.message(), "Nothing was overwritten");
        QVERIFY(scratch.read("old.h5") == old);
        QCOMPARE(namesIn(scratch), QStringList({"old.h5", "whole.h5"}));
    }
};

WINDOW_SUITE(FileWorkTest)
#include "FileWorkTest.moc"
