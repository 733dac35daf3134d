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
    static const QRegularExpression known(
        R"(\.(safetensors|pth?(\.tar)?|bin|ckpt|(weights\.)?h5|hdf5|keras|npz|py|pt2)$)",
        QRegularExpression::CaseInsensitiveOption);
    return known.match(name).captured();
}

std::vector<ExportKind> exportKindsOf(const WindowState& state)
{
    constexpr std::uint64_t kShardBytes = 5'000'000'000;
    const Checkpoint& checkpoint = state.model.tree()->checkpoint();
    const QString own = knownSuffixOf(qt(checkpoint.file->path().filename().string())).toLower();
    const auto ownOr = [&](const QStringList& suffixes) { return suffixes.contains(own) ? own : suffixes[0]; };
    std::vector<ExportKind> kinds{
        {QObject::tr("safetensors"), ExportFormat::Safetensors, ".safetensors"},
        {QObject::tr("Hugging Face folder"), ExportFormat::Folder, ""},
        {QObject::tr("Hugging Face folder, in shards of %1").arg(qt(formatBytes(kShardBytes))), ExportFormat::Folder,
         "", kShardBytes},
        {QObject::tr("torch.save"), ExportFormat::Torch,
         ownOr({".pt", ".pth", ".bin", ".ckpt", ".pth.tar", ".pt.tar"})},
        {QObject::tr("HDF5"), ExportFormat::Hdf5, ownOr({".h5", ".hdf5", ".weights.h5"})},
        {QObject::tr("The plan as Python"), ExportFormat::Python, ".py"}};
    if (state.model.canRun())
        kinds.push_back({QObject::tr("Program for stock PyTorch (.pt2)"), ExportFormat::Pt2, ".pt2"});
    const auto prefer = [&](ExportFormat format) {
        const auto kind =
            std::find_if(kinds.begin(), kinds.end(), [&](const auto& other) { return other.format == format; });
        std::rotate(kinds.begin(), kind, kind + 1);
    };
    if (!checkpoint.folder.empty() || !checkpoint.shards.empty() || !checkpoint.origin.files.empty())
        prefer(ExportFormat::Folder);
    else if (checkpoint.format == FileFormat::Keras)
        kinds.insert(kinds.begin(), {QObject::tr("Keras model"), ExportFormat::Keras, ".keras"});
    else if (checkpoint.rewrite)
        prefer(checkpoint.format == FileFormat::Hdf5 ? ExportFormat::Hdf5 : ExportFormat::Torch);
    if (componentFolder(state.model.model(), *state.model.tree()))
        kinds.insert(
            kinds.begin() + 1,
            {QObject::tr("Diffusers pipeline, with its other components"), ExportFormat::Folder, "", {}, true});
    return kinds;
}

QString suggestedExportName(const WindowState& state)
{
    QString name = state.model.title();
    name.remove(QRegularExpression(R"(^timm:|^Example: |\.index\.json$|\.py:\w+$|^.*/)"));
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
    if (kind.format == ExportFormat::Keras)
        return "import keras\n\nmodel = keras.saving.load_model(" + literal + ")";
    const PlanToWrite plan = state.run.jobInput().planToWrite();
    const bool needsLoad = isMixed(*state.model.tree(), state.plan.resolution()) || plan.plan.autocast ||
                           (plan.repairs && !plan.repairs->empty());
    return "import halfwise\n\n# Build the model as you always do, and then:\nhalfwise.load(model, " + literal + ")" +
           (needsLoad                               ? "\n# Plain loading alone would not give you this plan."
            : plan.repairs || !state.model.canRun() ? "\n# In one dtype, it also loads like any other checkpoint."
                                                    : "");
}

} // namespace halfwise
