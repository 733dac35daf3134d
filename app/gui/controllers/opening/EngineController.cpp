#include "app/gui/controllers/opening/EngineController.h"

#include "app/sources/RemoteModel.h"
#include "core/base/Text.h"

namespace halfwise {
namespace {

QString describeEngine(const EngineInfo& info)
{
    std::vector<std::string> gpus;
    for (const DeviceInfo& device : info.devices) {
        if (device.name != "cpu")
            gpus.push_back(fmt::format("{} ({})", device.name, device.description));
    }
    return EngineController::tr("PyTorch %1 and %2")
        .arg(qt(info.torchVersion), gpus.empty() ? EngineController::tr("no GPU") : qt(listing(gpus, 3)));
}

} // namespace

void EngineController::connectTo(const std::string& command)
{
    if (command.empty()) {
        m_state.settings.setEngine(command);
        moveModel();
        return;
    }
    m_jobs.start(tr("Connecting"), [=, this](const Progress& progress) -> JobQueue::Completion {
        try {
            Engine& engine = m_engines.at(command);
            const QString description = describeEngine(engine.describe(progress));
            return [=, this, news = tr("Connected to %1, which has %2.").arg(qt(engine.host()), description)] {
                m_state.settings.setEngine(command);
                moveModel(news);
            };
        } catch (const Error& error) {
            progress.throwIfCancelled();
            return [=, this, message = qt(error.what())] {
                m_messages.fail(About::Request, message,
                                {tr("Edit the Command…"), [=, this] { emit dialogWanted(qt(command)); }});
            };
        }
    });
}

void EngineController::moveModel(const QString& news)
{
    const Message::Action openByName{tr("Open by Name…"), [this] { emit nameWanted(); }};
    const auto postNews = [=, this] {
        if (!news.isEmpty())
            m_messages.note(About::Request, news, openByName);
    };
    const Server before = m_state.model.model().server.value_or(Server());
    if (!m_state.model.canRun() || before.command == m_state.settings.engine()) {
        postNews();
        return;
    }
    const QString stays =
        tr("This model goes on running on %1.").arg(before.command.empty() ? tr("this computer") : qt(before.host));
    m_jobs.start(tr("Looking for the model"),
                 [=, this, command = m_state.settings.engine(), model = m_state.model.model(),
                  tree = m_state.model.tree()](const Progress& progress) -> JobQueue::Completion {
                     try {
                         const CaptureRequest named = portableName(model);
                         const OpenModel opened = m_engines.at(command).open(named, false, progress);
                         if (!haveSameOutline(*opened.tree, *tree))
                             throw badInput("{} is another model there.", named.source);
                         return [=, this] {
                             m_state.relocate(opened.model, opened.tree);
                             postNews();
                         };
                     } catch (const Error& error) {
                         progress.throwIfCancelled();
                         return [=, this, why = qt(error.what())] {
                             m_messages.warn(About::Request, (news + '\n' + stays + ' ' + why).trimmed(), openByName);
                         };
                     }
                 });
}

} // namespace halfwise
