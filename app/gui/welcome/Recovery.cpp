#include "app/gui/welcome/Recovery.h"

#include "core/base/AtomicFile.h"
#include "core/base/JsonFields.h"

#include <QDir>
#include <QStandardPaths>
#include <QUuid>

namespace halfwise {
namespace {

QDir recoveryFolder()
{
    return {QStandardPaths::writableLocation(QStandardPaths::GenericDataLocation) + "/halfwise/recovery"};
}

} // namespace

Recovery::Recovery(WindowState& state, ProjectController& controller)
    : m_state(state), m_controller(controller),
      m_file(recoveryFolder().filePath(QUuid::createUuid().toString(QUuid::Id128) + ".halfwise")),
      m_lock(m_file + ".lock")
{
    constexpr int kPauseMilliseconds = 300;
    m_pause.setSingleShot(true);
    m_pause.setInterval(kPauseMilliseconds);
    connect(&m_pause, &QTimer::timeout, this, &Recovery::write);
    const auto schedule = [this] {
        if (!m_pause.isActive())
            m_pause.start();
    };
    connect(&state.plan.undoStack(), &QUndoStack::indexChanged, this, schedule);
    connect(&state.plan.undoStack(), &QUndoStack::cleanChanged, this, schedule);
    connect(&state.model, &ModelState::opened, this, schedule);
    connect(&state.project, &ProjectState::saved, this, schedule);
    connect(&controller, &ProjectController::recovered, this, [this] { m_recovered = m_recovering; });
    connect(&m_writer, &FileTasks::failed, this, [this](const QString& message) {
        if (!m_warning)
            m_warning = m_controller.messages().warn(About::Model,
                                                     tr("Unsaved work would not survive a crash. %1").arg(message));
    });
}

Recovery::~Recovery()
{
    m_writer.runInstead([this] {
        QFile::remove(m_file);
        m_lock.unlock();
        return FileTasks::Completion();
    });
}

void Recovery::write()
{
    const bool keeps = m_state.model.tree() && !m_state.model.isRecord() && m_state.project.hasUnsavedPlans();
    m_writer.runInstead([this, project = keeps ? m_state.deferredProject() : nullptr, replaced = m_recovered] {
        if (project) {
            recoveryFolder().mkpath(".");
            if (!m_lock.isLocked())
                m_lock.tryLock();
            saveText(m_file.toStdString(), dumpJson(project().toJson()));
        } else {
            QFile::remove(m_file);
        }
        return [this, isGone = !replaced.isEmpty() && QFile::remove(replaced)] {
            m_controller.messages().withdraw(std::exchange(m_warning, std::nullopt).value_or(0));
            if (isGone)
                lookForLeftovers();
        };
    });
}

std::vector<Recovery::Leftover> Recovery::leftovers()
{
    std::vector<Leftover> found;
    for (const QFileInfo& file : recoveryFolder().entryInfoList({"*.halfwise"}, QDir::Files, QDir::Time)) {
        QLockFile lock(file.filePath() + ".lock");
        lock.setStaleLockTime(0); // a lock is stale once its process has ended, and not by age
        try {
            if (lock.tryLock())
                found.push_back({file.filePath(), Project::load(file.filePath().toStdString()), file.lastModified()});
        } catch (const Error&) { // a later release wrote the file, which stays for that release
        }
    }
    return found;
}

void Recovery::recover(const Leftover& leftover)
{
    m_recovering = leftover.file;
    m_controller.open(leftover.project, ProjectController::Origin::Recovery);
}

void Recovery::discard(const Leftover& leftover)
{
    m_files.run([this, file = leftover.file] {
        QFile::remove(file);
        return [this] { lookForLeftovers(); };
    });
}

void Recovery::lookForLeftovers()
{
    m_files.run([this] { return [this, found = leftovers()] { emit leftoversFound(found); }; });
}

} // namespace halfwise
