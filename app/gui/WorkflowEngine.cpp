// The part of the workflow that chooses the machine on which models run.

#include "app/gui/Workflow.h"

#include "app/client/RemoteModel.h"
#include "app/gui/Style.h"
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
    return Workflow::tr("PyTorch %1 and %2")
        .arg(qt(info.torchVersion), gpus.empty() ? Workflow::tr("no GPU") : qt(listing(gpus, 3)));
}

} // namespace

void Workflow::setEngine(const std::string& command)
{
    m_engine = command;
    emit engineChanged();
}

void Workflow::connectEngine(const std::string& command)
{
    if (command.empty()) {
        setEngine(command);
        moveToEngine();
        return;
    }
    start(tr("Connecting"), Job::Other, [=, this](const Progress& progress) -> JobRunner::Completion {
        try {
            EngineClient& engine = m_runner.engineThrough(command);
            const QString description = describeEngine(engine.describe(progress));
            return [=, this, message = tr("Connected to %1, which has %2.").arg(qt(engine.host()), description)] {
                setEngine(command);
                moveToEngine(message);
            };
        } catch (const Error& error) {
            progress.throwIfCancelled();
            return [=, this, message = qt(error.what())] {
                emit stopped(message, tr("Edit the Command…"), [=, this] { emit engineWanted(qt(command)); });
            };
        }
    });
}

void Workflow::moveToEngine(const QString& news)
{
    const auto tell = [=, this](const QString& more, Severity severity) {
        if (const QString message = (news + '\n' + more).trimmed(); !message.isEmpty())
            emit offered(message, severity, tr("Open by Name…"), [this] { emit nameWanted(); });
    };
    const Server before = m_document.model().server.value_or(Server());
    if (!m_document.canRun() || before.command == m_engine) {
        tell({}, Severity::Note);
        return;
    }
    const QString stays =
        tr("This model goes on running on %1.").arg(before.command.empty() ? tr("this computer") : qt(before.host));
    start(tr("Looking for the model"), Job::Other,
          [=, this, engine = m_engine, named = portableName(m_document.model()),
           tree = m_document.tree()](const Progress& progress) -> JobRunner::Completion {
              try {
                  const OpenModel opened = m_runner.open(named, engine, false, progress);
                  if (!haveSameOutline(*opened.tree, *tree))
                      throw badInput("{} is another model there.", named.source);
                  return [=, this] {
                      m_document.relocate(opened.model, opened.tree);
                      tell({}, Severity::Note);
                  };
              } catch (const Error& error) {
                  progress.throwIfCancelled();
                  return [=, why = qt(error.what())] { tell(stays + ' ' + why, Severity::Warning); };
              }
          });
}

} // namespace halfwise
