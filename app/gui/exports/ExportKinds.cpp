#include "app/gui/exports/ExportKinds.h"

#include "app/gui/widgets/Style.h"
#include "app/jobs/ExportJob.h"
#include "core/base/Text.h"

#include <QRegularExpression>

namespace halfwise {
namespace {

QString pythonLiteral(const QString& text)
{
    QString literal = "\"";
    for (const QChar c : text)
        literal += c < ' ' ? QStringLiteral("\\x%1").arg(int{c.unicode()}, 2, 16, QChar('0'))
                           : QString(c == '"' || c == '\\' ? "\\" : "") + c;
    return literal + '"';
}

} // namespace

QString knownSuffixOf(const QString& name)
{
    return name.endsWith(".py", Qt::CaseInsensitive) ? name.right(3) : qt(knownExtensionOf(name.toStdString()));
}

std::vector<ExportKind> exportKindsOf(const WindowState& state)
{
    constexpr std::uint64_t kShardBytes = 5'000'000'000;
    const Checkpoint& checkpoint = state.model.tree()->checkpoint();
    const QString own = knownSuffixOf(qt(checkpoint.file->path().filename().string())).toLower();
    std::vector<ExportKind> kinds;
    for (const FileFormat& format : fileFormats()) {
        if (format.write || (format.isExportable() && &format == checkpoint.format && checkpoint.rewrite))
            kinds.push_back({format.write ? qt(format.label) : QObject::tr("%1 model").arg(qt(format.label)),
                             ExportFormat::Weights,
                             formatWithExtension(own.toStdString()) == &format ? own : qt(format.extensions[0])});
    }
    kinds.insert(kinds.begin() + 1,
                 {{QObject::tr("Hugging Face folder"), ExportFormat::Folder, ""},
                  {QObject::tr("Hugging Face folder, in shards of %1").arg(qt(formatBytes(kShardBytes))),
                   ExportFormat::Folder, "", kShardBytes}});
    kinds.push_back({QObject::tr("The plan as Python"), ExportFormat::Python, ".py"});
    if (state.model.canRun())
        kinds.push_back({QObject::tr("Program for stock PyTorch (.pt2)"), ExportFormat::Pt2, ".pt2"});

    const bool isFolder = !checkpoint.folder.empty() || !checkpoint.shards.empty() || !checkpoint.origin.files.empty();
    const FileFormat* keepsAll = checkpoint.format->isExportable() || checkpoint.format->rewritesAs.empty()
                                     ? checkpoint.format
                                     : &formatNamed(checkpoint.format->rewritesAs);
    const auto best = std::ranges::find_if(kinds, [&](const ExportKind& kind) {
        return isFolder ? kind.format == ExportFormat::Folder : checkpoint.rewrite && kind.fileFormat() == keepsAll;
    });
    if (best != kinds.end())
        std::rotate(kinds.begin(), best, best + 1);
    if (componentFolder(state.model.model(), *state.model.tree()))
        kinds.insert(
            kinds.begin() + 1,
            {QObject::tr("Diffusers pipeline, with its other components"), ExportFormat::Folder, "", {}, true});
    return kinds;
}

QString suggestedExportName(const WindowState& state)
{
    QString name = state.model.title();
    name.remove(QRegularExpression(R"(^timm:|^Example: |\.index\.json$|\.py:\w+$|^[^@]*/)"));
    name.chop(knownSuffixOf(name).size());
    name.replace(QRegularExpression(R"([^\w.]+)", QRegularExpression::UseUnicodePropertiesOption), "-");
    const ModuleTree& tree = *state.model.tree();
    std::optional<DType> dtype = state.plan.uniformDType(ModuleTree::kRoot);
    if (!dtype && !tree.checkpoint().sets.empty() && state.plan.current().rules.size() == 1 &&
        state.plan.current().rules[0].match == "*") // only an optimiser's state differs
        dtype = state.plan.current().rules[0].precision.compute;
    return name + '-' + (dtype ? qt(dtypeName(*dtype)) : "mixed");
}

QString loadingCode(const WindowState& state, const ExportKind& kind, const QString& path)
{
    const auto component =
        kind.wholePipeline ? componentFolder(state.model.model(), *state.model.tree()) : std::nullopt;
    const QString literal = pythonLiteral(component ? path + '/' + qt(component->filename().string()) : path);
    if (kind.format == ExportFormat::Pt2)
        return "import torch\n\nmodel = torch.export.load(" + literal + ").module()";
    if (kind.format == ExportFormat::Python)
        return "import runpy\n\n# With your model as it is stored:\nrunpy.run_path(" + literal +
               ")[\"apply_plan\"](model)";
    if (const QString loader = kind.fileFormat() ? qt(kind.fileFormat()->pythonLoader) : ""; !loader.isEmpty())
        return "import " + loader.section('.', 0, 0) + "\n\nmodel = " + loader + '(' + literal + ')';
    const PlanToWrite plan = state.run.jobInput().planToWrite();
    const bool needsLoad = isMixed(*state.model.tree(), state.plan.resolution()) || plan.plan.autocast ||
                           (plan.repairs && !plan.repairs->empty());
    return "import halfwise\n\n# Build the model as you always do, and then:\nhalfwise.load(model, " + literal + ")" +
           (needsLoad                               ? "\n# Plain loading alone would not give you this plan."
            : plan.repairs || !state.model.canRun() ? "\n# In one dtype, it also loads like any other checkpoint."
                                                    : "");
}

} // namespace halfwise
