#include "app/gui/welcome/Recents.h"

#include "app/gui/state/Preferences.h"
#include "app/gui/widgets/Style.h"
#include "core/base/JsonFields.h"

#include <QDir>

namespace halfwise {
namespace {

const QString kRecentKey = "recent/entries";

std::vector<Recents::Entry> storedEntries()
{
    std::vector<Recents::Entry> entries;
    for (const QString& text : Preferences().value(kRecentKey).toStringList()) {
        try {
            Json json = parseJson(text.toStdString(), "A recent file");
            const QString file = qt(json.value("file", ""));
            json.erase("file"); // the rest is a project
            entries.push_back({Project::fromJson(json, "A recent file"), file});
        } catch (const std::exception&) { // skips an entry that a later release wrote
        }
    }
    return entries;
}

} // namespace

QString Recents::Entry::title() const
{
    return file.isEmpty() ? qt(project.title) : QFileInfo(file).fileName();
}

QString Recents::Entry::place() const
{
    const CaptureRequest& model = project.model;
    QString text =
        !file.isEmpty() ? file : qt(model.withRevision(model.weights.empty() ? model.source : model.weights));
    if (text.startsWith(QDir::homePath() + '/'))
        text.replace(0, QDir::homePath().size(), '~');
    return project.engine.empty() ? text : Recents::tr("%1, through %2").arg(text, qt(project.engine));
}

Recents::Recents(WindowState& state) : m_state(state)
{
    connect(&state.model, &ModelState::opened, this, &Recents::addOpenModel);
    connect(&state.project, &ProjectState::saved, this, &Recents::addOpenModel);
}

std::vector<Recents::Entry> Recents::all()
{
    std::vector<Entry> entries = storedEntries();
    std::erase_if(entries, [](const Entry& entry) {
        const QString source = qt(entry.project.model.source).section(".py:", 0, 0, QString::SectionIncludeTrailingSep);
        const QString file = !entry.file.isEmpty() ? entry.file : source.endsWith(':') ? source.chopped(1) : source;
        return file.startsWith('/') && (entry.project.engine.empty() || !entry.file.isEmpty()) &&
               !QFileInfo::exists(file);
    });
    return entries;
}

void Recents::clear()
{
    Preferences().remove(kRecentKey);
    emit changed();
}

void Recents::addOpenModel()
{
    constexpr std::size_t kEntriesKept = 8;
    const Entry fresh{
        Project::about(m_state.model.model(), m_state.model.canRun(), m_state.model.title().toStdString()),
        m_state.project.file()};
    const bool wasAttached =
        std::exchange(m_bareTitle, m_state.model.canRun() ? QString() : m_state.model.title()) == m_state.model.title();
    if (fresh.file.isEmpty() && fresh.project.model.source.starts_with("example:"))
        return;
    std::vector<Entry> entries = storedEntries();
    if (wasAttached && m_state.model.canRun() && !entries.empty() && entries[0].file.isEmpty())
        entries.erase(entries.begin());
    std::erase_if(entries, [&](const Entry& entry) { return entry.place() == fresh.place(); });
    entries.insert(entries.begin(), fresh);
    entries.resize(std::min(entries.size(), kEntriesKept));
    QStringList texts;
    for (const Entry& entry : entries) {
        OrderedJson json = entry.project.toJson();
        json["file"] = entry.file.toStdString();
        texts += qt(dumpJson(json));
    }
    Preferences().setValue(kRecentKey, texts);
    emit changed();
}

} // namespace halfwise
