#include "app/client/Exporter.h"

#include "app/client/Opening.h"
#include "app/client/ScratchFile.h"
#include "core/base/AtomicFile.h"
#include "core/base/Text.h"
#include "core/checkpoint/ModelFolder.h"

#include <nlohmann/json.hpp>

namespace halfwise {
namespace {

bool holdsMoreThanWeights(const Checkpoint& checkpoint)
{
    return !checkpoint.otherContent.empty() || !checkpoint.sets.empty();
}

ExportSummary writeSnippet(const ModuleTree& tree, const Plan& plan, const std::filesystem::path& path,
                           const ExportOptions& options)
{
    const std::string code = pythonSnippet(tree, plan, options.optimizer);
    AtomicFile file(path);
    file.write(code);
    file.commit();
    return {
        true, 0, 0, code.size(), false, {}, {"It needs nothing but PyTorch, and its first lines say how to use it."}};
}

} // namespace

std::optional<std::filesystem::path> componentFolder(const Model& model, const ModuleTree& tree)
{
    const std::filesystem::path given =
        model.source ? std::filesystem::path(model.source->source) : tree.checkpoint().folder;
    std::error_code ignored;
    if (!std::filesystem::is_directory(given, ignored))
        return std::nullopt;
    const std::filesystem::path folder = (std::filesystem::absolute(given) / "").lexically_normal().parent_path();
    return pipelineComponents(folder.parent_path()).empty() ? std::nullopt : std::optional(folder);
}

void Exporter::checkDestination(const std::filesystem::path& path, const ExportOptions& options) const
{
    const ExportFormat format = exportFormatOf(path);
    if (format == ExportFormat::Pt2 && !m_tree.checkpoint().hasGraph)
        throw badInput("A .pt2 file holds a forward pass, and {} has weights only. Convert the model's source or its "
                       "capture, with this file as --weights.",
                       m_model.file.string());
    const auto component = options.wholePipeline ? componentFolder(m_model, m_tree) : std::nullopt;
    if (format == ExportFormat::Folder && component)
        checkExportPipeline(*component, path);
    else if (format == ExportFormat::Folder)
        checkExportFolder(path);
    else
        checkExportFile(m_tree.checkpoint(), path);
    if (std::error_code ignored; format == ExportFormat::Pt2 && m_model.named &&
                                 std::filesystem::equivalent(m_model.named->source, path, ignored))
        checkExportFile(*openCheckpoint(path), path); // the tree is that of a copy with other values
    if (!m_model.weights.empty() && format != ExportFormat::Folder) {
        std::error_code ignored;
        const auto original =
            std::filesystem::equivalent(m_model.weights, path, ignored) ? openCheckpoint(path) : nullptr;
        if (original && holdsMoreThanWeights(*original))
            throw badInput("{} holds more than the model's weights, and an export of the model would replace all of "
                           "it. Name another file.",
                           path.string());
    }
    const std::filesystem::path whole = std::filesystem::absolute(path);
    if (!std::filesystem::is_directory((whole.has_filename() ? whole : whole.parent_path()).parent_path()))
        throw badInput("{} cannot be written: its folder does not exist.", path.string());
    if (std::error_code ignored; format == ExportFormat::Python && std::filesystem::is_regular_file(path, ignored)) {
        const MappedFile earlier(path);
        if (!earlier.bytes().empty() && !asText(earlier.bytes()).starts_with(kSnippetStart))
            throw badInput(
                "{} is code of yours, such as the model's own source. Write the plan's Python to another file.",
                path.string());
    }
}

ExportOutcome Exporter::write(Plan plan, const std::filesystem::path& path, const ExportOptions& options)
{
    checkDestination(path, options);
    resolve(plan, m_tree);
    const ExportFormat format = exportFormatOf(path);
    ExportOutcome outcome;
    if (options.verification.retraced) // saved repairs may come from the traces that were wrong
        plan.repairs.reset();

    std::vector<std::string> notes;
    ExportSummary& summary = outcome.summary;
    if (format == ExportFormat::Pt2) {
        outcome = writeProgram(plan, path, options);
    } else {
        plan = withRepairs(std::move(plan), options, notes);
        summary = format == ExportFormat::Python ? writeSnippet(m_tree, plan, path, options)
                                                 : writeWeights(plan, path, options);
    }
    summary.notes.insert(summary.notes.end(), notes.begin(), notes.end());
    if (m_tree.checkpoint().hasGraph && (notes.empty() || options.verification.equal))
        summary.notes.push_back(options.verification.sentence());
    outcome.repairs = plan.repairs;
    return outcome;
}

Plan Exporter::withRepairs(Plan plan, const ExportOptions& options, std::vector<std::string>& notes)
{
    if (plan.repairs || !m_tree.checkpoint().hasGraph)
        return plan;
    try {
        plan.repairs = m_runner.check(m_model, plan, {options.device, options.exact}, m_progress).repairs;
    } catch (const Error& error) {
        m_progress.throwIfCancelled();
        notes.push_back(fmt::format("The engine could not look for repairs: {}", error.what()));
    }
    return plan;
}

ExportSummary Exporter::writeWeights(const Plan& plan, const std::filesystem::path& path, const ExportOptions& options)
{
    // A capture holds the model alone, and the checkpoint that it was made from may hold more.
    const CaptureRequest request = m_model.source.value_or(CaptureRequest());
    const std::string& weights = m_model.weights.empty() ? request.source : m_model.weights;
    const auto original = namesCheckpoint({weights}) ? openCheckpoint(weights) : nullptr;
    const bool lendsFolder = original && m_model.weights.empty() && !m_tree.checkpoint().origin.names.empty();

    const FolderOptions settings{options.allowOverflow, options.maxShardBytes, lendsFolder ? original.get() : nullptr};
    const auto component = options.wholePipeline ? componentFolder(m_model, m_tree) : std::nullopt;
    ExportSummary summary = exportFormatOf(path) != ExportFormat::Folder
                                ? exportModel(m_tree, plan, path, options.allowOverflow, m_progress)
                            : component ? exportPipeline(m_tree, plan, *component, path, settings, m_progress)
                                        : exportFolder(m_tree, plan, path, settings, m_progress);
    if (summary.written && m_tree.checkpoint().hasGraph && !m_model.source)
        summary.leaveOut(m_tree.checkpoint().otherContent);
    if (summary.written && original && holdsMoreThanWeights(*original))
        summary.leaveOut(
            {fmt::format("whatever {} holds beside the model's weights", original->path().filename().string())});
    return summary;
}

ExportOutcome Exporter::writeProgram(Plan& plan, const std::filesystem::path& path, const ExportOptions& options)
{
    ExportSummary summary = examineExport(m_tree, plan, m_progress);
    if (!summary.overflows.empty() && !options.allowOverflow)
        return {summary};

    // The file is written for the CPU, from which torch.export.passes.move_to_device_pass takes it anywhere.
    const ScratchFile program;
    const Model here{m_model.file, m_model.source, m_model.weights}; // a server does not see the scratch file
    const CheckReport checked = m_runner.check(here, plan, {"cpu", options.exact, {}, program.path()}, m_progress);
    plan.repairs = checked.repairs;
    for (const std::string& line : checked.changedBranches)
        summary.notes.push_back(fmt::format(
            "Under this plan the model takes another branch at {}, and the program keeps the captured one, so the two "
            "differ. Export the model's source with verification, which traces this very plan.",
            line));
    OrderedJson job = m_model.source.value_or(CaptureRequest()).job("export", path);
    job.update({{"capture", m_model.file.string()},
                {"program", program.path().string()},
                {"plan", withSavedTensors(plan, m_tree).toJson()},
                {"allow_fixed_shapes", options.acceptFixedShapes != nullptr}});
    const Json answer = askPython(job, m_progress, [&](const Json& limitation) {
        if (options.acceptFixedShapes)
            options.acceptFixedShapes(limitation);
    });
    const std::vector<std::string> notes = answer.at("notes");
    if (answer.at("written") == false)
        return {summary, {}, notes.at(0)};
    summary.written = true;
    summary.fileBytes = std::filesystem::file_size(path);
    summary.notes.insert(summary.notes.end(), notes.begin(), notes.end());
    return {summary};
}

} // namespace halfwise
