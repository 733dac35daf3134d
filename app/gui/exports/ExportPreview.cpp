#include "app/gui/exports/ExportPreview.h"

#include "app/jobs/exporting/ExportJob.h"
#include "core/base/Text.h"
#include "core/checkpoint/encoded/Encoded.h"
#include "core/export/CompressedFolder.h"
#include "core/export/ExportedFolder.h"

namespace halfwise {
namespace {

QString reasonAgainst(const ExportPreview::Request& request, const PlanToWrite& plan, const Resolution& resolution)
{
    try {
        checkCompressedExport(*request.input.tree, plan, resolution, request.path.toStdString(),
                              request.kind.wholePipeline);
        return {};
    } catch (const Error& error) {
        return qt(error.what());
    }
}

QStringList contentRisksOf(const ExportPreview::Request& request)
{
    const Checkpoint& checkpoint = request.input.tree->checkpoint();
    const auto isWrittenDequantised = [](const StoredTensor& tensor) {
        return tensor.encoding && tensor.encoding->parts.empty();
    };
    QStringList risks;
    if (!checkpoint.otherContent.empty() && !request.keepsOtherContent)
        risks += QObject::tr("This format holds only tensors, so it leaves out %1.")
                     .arg(qt(listing(checkpoint.otherContent, 3)));
    if (std::ranges::any_of(checkpoint.tensors, isWrittenDequantised)) {
        std::uint64_t bytes = 0;
        for (const ExportedTensor& tensor : exportedTensors(*request.input.tree, request.resolution))
            bytes += tensor.byteCount();
        risks += QObject::tr("Quantised weights are written dequantised, so the export takes %1.")
                     .arg(qt(formatBytes(bytes)));
    }
    return risks;
}

} // namespace

ExportPreview ExportPreview::of(const Request& request)
{
    const ModuleTree& tree = *request.input.tree;
    const std::vector<StoredTensor>& tensors = tree.checkpoint().tensors;
    ExportPreview preview;
    if (const auto unread = std::ranges::find_if(tensors, isUndecodable); unread != tensors.end()) {
        preview.refusal = QObject::tr("Halfwise cannot decode the %1 of %2, so it cannot export this checkpoint.")
                              .arg(qt(unread->storedAs()), qt(printable(unread->name)));
        return preview;
    }
    if (!request.resolution.formats.empty()) {
        for (const std::string& note : compressedExportNotes(tree, request.input.plan, request.resolution))
            preview.runtimeNotes += qt(note);
    }
    preview.refusal = reasonAgainst(request, request.input.planToWrite(), request.resolution);
    if (!preview.refusal.isEmpty()) {
        preview.isMendable =
            request.inBf16 && reasonAgainst(request, request.inBf16->plan, request.inBf16->resolution).isEmpty();
        return preview;
    }

    const QFileInfo file(request.path);
    preview.replaces = file.isFile() || (file.isDir() && ExportedFolder::isExport(request.path.toStdString()));
    if (preview.replaces)
        preview.risks += QObject::tr("%1 exists, and will be replaced.").arg(file.fileName());
    preview.risks += contentRisksOf(request);

    const auto component = request.kind.wholePipeline ? componentFolder(request.input.model, tree) : std::nullopt;
    const Loader loader = loaderOf(tree, request.input.planToWrite(), "export" + request.kind.suffix.toStdString(),
                                   component.has_value());
    preview.loadingCode = qt(
        loader.code(file.absoluteFilePath().toStdString() + (component ? '/' + component->filename().string() : "")));
    if (loader.kind == Loader::Kind::PlanCode)
        preview.plainSize =
            QObject::tr("The folder carries its plan as code. Loaded without that code, it takes %1 in %2.")
                .arg(qt(formatBytes(loader.plainBytes)), qt(dtypeName(loader.plainDType)));
    return preview;
}

} // namespace halfwise
