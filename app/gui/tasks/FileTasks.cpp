#include "app/gui/tasks/FileTasks.h"

#include "app/gui/state/QtText.h"

namespace halfwise {
namespace {

int& pendingFileTasks()
{
    static int count = 0;
    return count;
}

} // namespace

FileTasks::~FileTasks()
{
    finish();
    pendingFileTasks() -= m_pending;
}

void FileTasks::enqueue(Task task, bool isShown)
{
    ++m_pending;
    ++pendingFileTasks();
    // The thread pool may copy its callable, and the task's captures must end on the pool's thread.
    m_thread.start([this, isShown, round = m_round.load(), shared = std::make_shared<Task>(std::move(task))] {
        Completion completion;
        try {
            if (const Task work = std::exchange(*shared, {}); round == m_round)
                completion = work();
        } catch (const std::exception& error) {
            completion = [this, message = qt(error.what())] { emit failed(message); };
        }
        const auto conclude = [this, isShown, round, completion = std::move(completion)] {
            --m_pending;
            --pendingFileTasks();
            if (isShown)
                endShown();
            if (completion && round == m_round)
                completion();
        };
        QMetaObject::invokeMethod(this, conclude, Qt::QueuedConnection);
    });
}

void FileTasks::start(const QString& stage, Job job)
{
    const Progress progress = progressOf(m_shown.emplace_back(ShownTask{stage}).stop.get_token());
    auto task = [this, progress, job = std::move(job)]() -> Completion {
        try {
            progress.throwIfCancelled();
            return job(progress);
        } catch (const std::exception&) {
            if (!progress.stop.stop_requested())
                throw;
            return [this] { emit cancelled(); };
        }
    };
    enqueue(std::move(task), true);
    emit busyChanged(true);
    if (m_shown.size() == 1)
        emit progressed(-1, stage);
}

void FileTasks::read(const QString& stage, Task task)
{
    start(stage, [task = std::move(task)](const Progress& progress) {
        Completion completion = task();
        progress.throwIfCancelled();
        return completion;
    });
}

void FileTasks::cancel()
{
    if (!m_shown.empty() && m_shown.front().stop.request_stop())
        emit progressed(-1, tr("Cancelling"));
}

void FileTasks::endShown()
{
    m_shown.pop_front();
    if (m_shown.empty())
        emit busyChanged(false);
    else
        emit progressed(-1, m_shown.front().stage);
}

void FileTasks::runInstead(Task task)
{
    ++m_round;
    run(std::move(task));
}

void FileTasks::release(std::shared_ptr<const void> object)
{
    run([object = std::move(object)] { return Completion(); });
}

bool FileTasks::isAnyBusy()
{
    return pendingFileTasks() > 0;
}

} // namespace halfwise
