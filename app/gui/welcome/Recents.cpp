#include "app/gui/welcome/Recents.h"

#include "app/gui/state/Preferences.h"
#include "app/gui/widgets/Style.h"
#include "core/base/JsonFields.h"

#include <QDir>

namespace halfwise {
namespace {

const QString kRecentKey = "recent/entries";

bool isMissing(const Recents::Entry& entry)
{
    const QString source = qt(entry.project.model.source).section(".py:", 0, 0, QString::SectionIncludeTrailingSep);
    const QString file = !entry.file.isEmpty() ? entry.file : source.endsWith(':') ? source.chopped(1) : source;
    return file.startsWith('/') && (entry.project.engine.empty() || !entry.file.isEmpty()) && !QFileInfo::exists(file);
}

std::vector<Recents::Entry> entriesIn(const QStringList& texts)
{
    std::vector<Recents::Entry> entries;
    for (const QString& text : texts) {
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
    return entriesIn(Preferences::value(kRecentKey).toStringList());
}

std::vector<Recents::Entry> Recents::present() const
{
    std::vector<Entry> entries = all();
    std::erase_if(entries, [this](const Entry& entry) { return m_missing.contains(entry.place()); });
    return entries;
}

void Recents::lookForFiles()
{
    m_files.run([this, entries = all()] {
        QStringList missing;
        for (const Entry& entry : entries) {
            if (isMissing(entry))
                missing += entry.place();
        }
        return [this, missing] {
            m_missing = missing;
            emit changed();
        };
    });
}

void Recents::clear()
{
    Preferences::remove(kRecentKey);
    emit changed();
}

void Recents::addOpenModel()
{
    const ModelState& model = m_state.model;
    const bool wasAttached =
        std::exchange(m_bareTitle, model.canRun() ? QString() : model.title()) == model.title() && model.canRun();
    m_files.run([this, wasAttached, source = model.model(), runs = model.canRun(), title = model.title().toStdString(),
                 file = m_state.project.file()] {
        return
            [this, wasAttached, fresh = Entry{Project::about(source, runs, title), file}] { add(fresh, wasAttached); };
    });
}

void Recents::add(const Entry& fresh, bool replacesFirst)
{
    static constexpr std::size_t kEntriesKept = 8;
    if (fresh.file.isEmpty() && fresh.project.model.source.starts_with("example:"))
        return;
    const std::vector<Entry> known = all();
    const QString replaced =
        replacesFirst && !known.empty() && known[0].file.isEmpty() ? known[0].place() : fresh.place();
    Preferences::editList(kRecentKey, [=](const QStringList& earlier) {
        std::vector<Entry> entries = entriesIn(earlier);
        std::erase_if(entries,
                      [&](const Entry& entry) { return entry.place() == fresh.place() || entry.place() == replaced; });
        entries.insert(entries.begin(), fresh);
        entries.resize(std::min(entries.size(), kEntriesKept));
        QStringList texts;
        for (const Entry& entry : entries) {
            OrderedJson json = entry.project.toJson();
            json["file"] = entry.file.toStdString();
            texts += qt(dumpJson(json));
        }
        return texts;
    });
    lookForFiles();
}

} // namespace halfwise
