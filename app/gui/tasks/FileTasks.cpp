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

void FileTasks::run(Task task)
{
    ++m_pending;
    ++pendingFileTasks();
    // The thread pool may copy its callable, and the task's captures must end on the pool's thread.
    m_thread.start([this, round = m_round.load(), shared = std::make_shared<Task>(std::move(task))] {
        Completion completion;
        try {
            if (const Task work = std::exchange(*shared, {}); round == m_round)
                completion = work();
        } catch (const std::exception& error) {
            completion = [this, message = qt(error.what())] { emit failed(message); };
        }
        const auto conclude = [this, round, completion = std::move(completion)] {
            --m_pending;
            --pendingFileTasks();
            if (completion && round == m_round)
                completion();
        };
        QMetaObject::invokeMethod(this, conclude, Qt::QueuedConnection);
    });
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
