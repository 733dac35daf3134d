#include "app/gui/exports/ExportKinds.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

#include <QRegularExpression>

namespace halfwise {

QString knownSuffixOf(const QString& name)
{
    for (const QString suffix : {".py", ".onnx"}) {
        if (name.endsWith(suffix, Qt::CaseInsensitive))
            return name.right(suffix.size());
    }
    return qt(knownExtensionOf(name.toStdString()));
}

std::vector<ExportKind> exportKindsOf(const WindowState& state, bool isComponent)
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
    if (!state.plan.resolution().formats.empty()) {
        std::erase_if(kinds, [](const ExportKind& kind) { return kind.format != ExportFormat::Folder; });
        for (ExportKind& kind : kinds)
            kind.label += QObject::tr(" (compressed-tensors)");
        return kinds;
    }
    kinds.push_back({QObject::tr("The plan as Python"), ExportFormat::Python, ".py"});
    if (state.model.canRun()) {
        kinds.push_back({QObject::tr("Program for stock PyTorch (.pt2)"), ExportFormat::Pt2, ".pt2"});
        kinds.push_back({QObject::tr("Program for ONNX Runtime and TensorRT (.onnx)"), ExportFormat::Onnx, ".onnx"});
    }

    const bool isFolder = !checkpoint.folder.empty() || !checkpoint.shards.empty() || !checkpoint.origin.files.empty();
    const FileFormat* keepsAll = checkpoint.format->isExportable() || checkpoint.format->rewritesAs.empty()
                                     ? checkpoint.format
                                     : &formatNamed(checkpoint.format->rewritesAs);
    const auto best = std::ranges::find_if(kinds, [&](const ExportKind& kind) {
        return isFolder ? kind.format == ExportFormat::Folder : checkpoint.rewrite && kind.fileFormat() == keepsAll;
    });
    if (best != kinds.end())
        std::rotate(kinds.begin(), best, best + 1);
    if (isComponent)
        kinds.insert(
            kinds.begin() + 1,
            {QObject::tr("Diffusers pipeline, with its other components"), ExportFormat::Folder, "", {}, true});
    return kinds;
}

QString suggestedExportName(const WindowState& state)
{
    QString name = state.model.title();
    if (state.model.isRecord())
        name = fileNameOf(qt(state.model.model().file.string()));
    name.remove(QRegularExpression(R"(^timm:|^Example: |\.index\.json$|\.py:\w+$|^[^@]*/)"));
    name.chop(knownSuffixOf(name).size());
    name.replace(QRegularExpression(R"([^\w.]+)", QRegularExpression::UseUnicodePropertiesOption), "-");
    const ModuleTree& tree = *state.model.tree();
    if (const SubtreeFormats& formats = state.plan.formats(); !formats.in(ModuleTree::kRoot).empty()) {
        const std::optional<LowBitFormat> format = formats.uniformIn(ModuleTree::kRoot);
        return name + '-' + (format ? qt(format->name()).replace('+', '_') : "mixed");
    }
    std::optional<DType> dtype = state.plan.uniformDType(ModuleTree::kRoot);
    if (!dtype && !tree.checkpoint().sets.empty() && state.plan.current().rules.size() == 1 &&
        state.plan.current().rules[0].match == "*") // only an optimiser's state differs
        dtype = state.plan.current().rules[0].precision.dtype();
    return name + '-' + (dtype ? qt(dtypeName(*dtype)) : "mixed");
}

} // namespace halfwise
