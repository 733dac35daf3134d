#include "app/gui/ExportDialog.h"

#include "app/client/Exporter.h"
#include "app/gui/Style.h"
#include "core/base/Text.h"

#include <QRegularExpression>

namespace halfwise {
namespace {

constexpr std::uint64_t kShardBytes = 5'000'000'000;
const QRegularExpression kKnownSuffix(R"(\.(safetensors|pth?(\.tar)?|bin|ckpt|(weights\.)?h5|hdf5|keras|npz|py|pt2)$)",
                                      QRegularExpression::CaseInsensitiveOption);

struct Choice {
    QString filter;
    QString suffix;
};

QString shardedFilter()
{
    return ExportDialog::tr("Hugging Face folder, in shards of %1 (*)").arg(qt(formatBytes(kShardBytes)));
}

QString pipelineFilter()
{
    return ExportDialog::tr("Diffusers pipeline, with its other components (*)");
}

/// The first keeps all that the open checkpoint holds.
QList<Choice> typesFor(const Document& document)
{
    const Checkpoint& checkpoint = document.tree()->checkpoint();
    const QString own = kKnownSuffix.match(qt(checkpoint.file->path().filename().string())).captured(1).toLower();
    const auto ownOr = [&](const QStringList& suffixes) { return suffixes.contains(own) ? own : suffixes[0]; };
    const Choice safetensors{ExportDialog::tr("safetensors (*.safetensors)"), "safetensors"};
    const Choice folder{ExportDialog::tr("Hugging Face folder (*)"), ""};
    const Choice torch{ExportDialog::tr("torch.save (*.pt *.pth *.bin *.ckpt *.tar)"),
                       ownOr({"pt", "pth", "bin", "ckpt", "pth.tar", "pt.tar"})};
    const Choice hdf5{ExportDialog::tr("HDF5 (*.h5 *.hdf5)"), ownOr({"h5", "hdf5", "weights.h5"})};

    QList<Choice> types{safetensors, folder, {shardedFilter(), ""},
                        torch,       hdf5,   {ExportDialog::tr("The plan as Python (*.py)"), "py"}};
    const auto prefer = [&](const Choice& type) {
        types.removeIf([&](const Choice& other) { return other.filter == type.filter; });
        types.prepend(type);
    };
    if (document.canRun())
        types += {ExportDialog::tr("Program for stock PyTorch (*.pt2)"), "pt2"};
    if (!checkpoint.folder.empty() || !checkpoint.shards.empty() || !checkpoint.origin.files.empty())
        prefer(folder);
    else if (checkpoint.format == FileFormat::Keras)
        prefer({ExportDialog::tr("Keras model (*.keras)"), "keras"});
    else if (checkpoint.rewrite)
        prefer(checkpoint.format == FileFormat::Hdf5 ? hdf5 : torch);
    if (componentFolder(document.model(), *document.tree()))
        types.insert(1, {pipelineFilter(), ""});
    return types;
}

QString suggestedName(const Document& document)
{
    QString name = document.title();
    name.remove(QRegularExpression(R"(^timm:|^Example: |\.index\.json$|\.py:\w+$|^.*/)")).remove(kKnownSuffix);
    name.replace(QRegularExpression(R"([^\w.]+)", QRegularExpression::UseUnicodePropertiesOption), "-");
    const std::optional<DType> dtype = document.uniformDType(ModuleTree::kRoot);
    return name + '-' + (dtype ? qt(dtypeName(*dtype)) : "mixed");
}

} // namespace

ExportDialog::ExportDialog(const Document& document, const QString& folder, QWidget* parent)
    : QFileDialog(parent, tr("Export"), folder)
{
    const QList<Choice> types = typesFor(document);
    QStringList filters;
    for (const Choice& type : types)
        filters += type.filter;
    setNameFilters(filters);
    setAcceptMode(AcceptSave);

    const auto choose = [this](QString name, const QString& suffix) {
        setDefaultSuffix(suffix);
        name.remove(kKnownSuffix);
        selectFile(suffix.isEmpty() ? name : name + '.' + suffix);
    };
    const QString name = suggestedName(document);
    choose(name, types[0].suffix);
    connect(this, &QFileDialog::filterSelected, this, [=, this](const QString& filter) {
        const QFileInfo typed(selectedFiles().value(0));
        choose(typed.isDir() ? name : typed.fileName(), types.value(filters.indexOf(filter)).suffix);
    });
}

std::optional<std::uint64_t> ExportDialog::maxShardBytes() const
{
    return selectedNameFilter() == shardedFilter() ? std::optional(kShardBytes) : std::nullopt;
}

bool ExportDialog::wantsPipeline() const
{
    return selectedNameFilter() == pipelineFilter();
}

} // namespace halfwise
