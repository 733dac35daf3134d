#include "app/client/Exporter.h"

#include "app/client/Opening.h"
#include "app/client/ScratchFile.h"
#include "core/analysis/WeightFindings.h"
#include "core/base/AtomicFile.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/checkpoint/ModelFolder.h"

namespace halfwise {
namespace {

bool holdsMoreThanWeights(const Checkpoint& checkpoint)
{
    return !checkpoint.otherContent.empty() || !checkpoint.sets.empty();
}

ExportSummary writeSnippet(const ModuleTree& tree, const PlanToWrite& plan, const std::filesystem::path& path,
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

std::string ExportOutcome::describe(std::string_view fileName) const
{
    if (findings.empty())
        return summary.describe(fileName);
    if (summary.written)
        return summary.describe(fileName) + "\nThese tensors were written all the same:" + listWeightFindings(findings);
    const std::string damage =
        fmt::format("the plan would destroy {}:{}\nThese rules keep {} as stored:\n  fix: {}",
                    formatCount(findings.size(), "tensor", "tensors"), listWeightFindings(findings),
                    findings.size() == 1 ? "it" : "them", asOptions(rulesThatKeep(findings)));
    return (summary.overflows.empty() ? "Nothing was written, because " : summary.describe(fileName) + " Also, ") +
           damage;
}

ExportOutcome Exporter::write(Plan plan, const std::filesystem::path& path, const ExportOptions& options)
{
    checkDestination(path, options);
    const ExportFormat format = exportFormatOf(path);
    const std::vector<Finding> findings = weightFindings(m_tree, resolve(plan, m_tree), m_progress);
    if (!findings.empty() && !options.allowDamage) {
        ExportSummary refused = examineExport(m_tree, plan, m_progress);
        if (options.allowOverflow || format == ExportFormat::Python)
            refused.overflows.clear();
        return {.summary = refused, .findings = findings};
    }
    ExportOutcome outcome;
    if (options.verification.retraced) // saved repairs may come from the traces that were wrong
        plan.saved.repairs.reset();

    std::vector<std::string> notes;
    ExportSummary& summary = outcome.summary;
    if (format == ExportFormat::Pt2) {
        outcome = writeProgram(plan, path, options);
    } else {
        const PlanToWrite checked = withRepairs(plan, options, notes);
        outcome.repairs = checked.repairs;
        summary = format == ExportFormat::Python ? writeSnippet(m_tree, checked, path, options)
                                                 : writeWeights(checked, path, options);
    }
    summary.notes.insert(summary.notes.end(), notes.begin(), notes.end());
    if (m_tree.checkpoint().hasGraph && (notes.empty() || options.verification.equal))
        summary.notes.push_back(options.verification.sentence());
    outcome.findings = findings;
    return outcome;
}

PlanToWrite Exporter::withRepairs(const Plan& plan, const ExportOptions& options, std::vector<std::string>& notes)
{
    if (plan.savedRepairs() || !m_tree.checkpoint().hasGraph)
        return plan;
    try {
        return CheckedPlan(plan, m_runner.check(m_model, plan, {options.device, options.exact}, m_progress).repairs);
    } catch (const Error& error) {
        m_progress.throwIfCancelled();
        notes.push_back(fmt::format("The engine could not look for repairs: {}", error.what()));
    }
    return plan;
}

ExportSummary Exporter::writeWeights(const PlanToWrite& plan, const std::filesystem::path& path,
                                     const ExportOptions& options)
{
    // A capture holds the model alone, and the checkpoint that it was made from may hold more.
    const CaptureRequest request = m_model.source.value_or(CaptureRequest());
    const std::string& weights = m_model.weights.empty() ? request.source : m_model.weights;
    const auto original = namesCheckpoint({weights}) ? openCheckpoint(weights) : nullptr;
    const bool lendsFolder = original && m_model.weights.empty() && !m_tree.checkpoint().origin.names.empty();

    FolderOptions settings{options.allowOverflow, options.maxShardBytes, lendsFolder ? original.get() : nullptr};
    if (std::error_code ignored; !lendsFolder && std::filesystem::is_directory(request.source, ignored))
        settings.modelFolder = request.source;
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

ExportOutcome Exporter::writeProgram(const Plan& plan, const std::filesystem::path& path, const ExportOptions& options)
{
    ExportSummary summary = examineExport(m_tree, plan, m_progress);
    if (!summary.overflows.empty() && !options.allowOverflow)
        return {summary};

    // The file is written for the CPU, from which torch.export.passes.move_to_device_pass takes it anywhere.
    const ScratchFile program;
    const Model here{m_model.file, m_model.source, m_model.weights}; // a server does not see the scratch file
    const CheckReport checked = m_runner.check(here, plan, {"cpu", options.exact, {}, program.path()}, m_progress);
    for (const std::string& line : checked.changedBranches)
        summary.notes.push_back(fmt::format(
            "Under this plan the model takes another branch at {}, and the program keeps the captured one, so the two "
            "differ. Export the model's source with verification, which traces this very plan.",
            line));
    OrderedJson job = m_model.source.value_or(CaptureRequest()).job("export", path);
    job.update({{"capture", m_model.file.string()},
                {"program", program.path().string()},
                {"plan", withoutLocalPaths(savedForm(CheckedPlan(plan, checked.repairs), m_tree)).toJson()},
                {"allow_fixed_shapes", options.acceptFixedShapes != nullptr}});
    const Json answer = askPython(job, m_progress, [&](const Json& limitation) {
        if (options.acceptFixedShapes)
            options.acceptFixedShapes(limitation);
    });
    const std::vector<std::string> notes = answer.at("notes");
    if (answer.at("written") == false)
        return {summary, checked.repairs, notes.at(0)};
    summary.written = true;
    summary.fileBytes = std::filesystem::file_size(path);
    summary.notes.insert(summary.notes.end(), notes.begin(), notes.end());
    return {summary, checked.repairs};
}

} // namespace halfwise
