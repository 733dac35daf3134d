#include "app/jobs/exporting/ExportJob.h"

#include "app/jobs/LowBitJobs.h"
#include "app/jobs/exporting/ExportDestination.h"
#include "app/process/PythonProcess.h"
#include "app/sources/ScratchFile.h"
#include "core/analysis/WeightFindings.h"
#include "core/base/AtomicFile.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/checkpoint/ModelFolder.h"
#include "core/export/CompressedFolder.h"

namespace halfwise {
namespace {

bool holdsMoreThanWeights(const Checkpoint& checkpoint)
{
    return !checkpoint.otherContent.empty() || !checkpoint.sets.empty();
}

ExportSummary writeSnippet(const ModuleTree& tree, const PlanToWrite& plan, const ExportOptions& options)
{
    const std::string code = pythonSnippet(tree, plan, options.optimizer);
    saveText(options.path, code);
    return {
        true, 0, 0, code.size(), false, {}, {"It needs nothing but PyTorch, and its first lines say how to use it."}};
}

ExportSummary writeWeights(const Model& model, const ModuleTree& tree, const PlanToWrite& plan, const Loader& loader,
                           const ExportOptions& options, decltype(FolderOptions::check) check, const Progress& progress)
{
    const std::filesystem::path& path = options.path;
    // A capture holds the model alone, and the checkpoint that it was made from may hold more.
    const CaptureRequest request = model.source.value_or(CaptureRequest());
    const std::string& weights = model.weights.empty() ? request.source : model.weights;
    const auto original = namesCheckpoint({weights}) ? openCheckpoint(weights) : nullptr;
    // With an adapter, the model's files come from two folders, and only the capture has them together.
    const bool isOneFolder = !appliesAdapter(request) && !(original && isAdapter(*original));
    const bool lendsFolder =
        isOneFolder && original && model.weights.empty() && !tree.checkpoint().origin.names.empty();

    FolderOptions settings{options.allowOverflow, options.maxShardBytes, lendsFolder ? original.get() : nullptr};
    if (std::error_code ignored; isOneFolder && !lendsFolder && std::filesystem::is_directory(request.source, ignored))
        settings.modelFolder = request.source;
    settings.check = std::move(check);
    if (loader.kind == Loader::Kind::PlanCode)
        settings.planCode = folderSnippet(tree, plan, !model.source || request.trustRemoteCode);
    const auto component = options.wholePipeline ? componentFolder(model, tree) : std::nullopt;
    ExportSummary summary = exportFormatOf(path) != ExportFormat::Folder
                                ? exportModel(tree, plan, path, options.allowOverflow, progress)
                            : component ? exportPipeline(tree, plan, *component, path, settings, progress)
                                        : exportFolder(tree, plan, path, settings, progress);
    if (summary.written && tree.checkpoint().hasGraph && !model.source)
        summary.leaveOut(tree.checkpoint().otherContent);
    if (summary.written && original && holdsMoreThanWeights(*original))
        summary.leaveOut(
            {fmt::format("whatever {} holds beside the model's weights", original->path().filename().string())});
    return summary;
}

/// Returns the plan with its repairs. If the engine fails to find them, the plan stays unchecked and `notes` says why.
PlanToWrite withRepairs(Engines& engines, const JobInput& input, const RunSettings& settings,
                        std::vector<std::string>& notes, const Progress& progress)
{
    try {
        if (input.tree->checkpoint().hasGraph)
            return checkJob(engines, input, settings, progress);
    } catch (const Error& error) {
        progress.throwIfCancelled();
        notes.push_back(fmt::format("The engine could not look for repairs: {}", error.what()));
    }
    return input.plan;
}

/// Has Python turn the program file of a checked plan into a .pt2 or .onnx file, and returns Python's answer.
Json writeProgram(const Model& model, const ModuleTree& tree, const CheckedPlan& plan, const ScratchFile& program,
                  const ExportOptions& options, const Progress& progress)
{
    OrderedJson request = model.source.value_or(CaptureRequest()).pythonRequest("export", options.path);
    request.update({{"capture", model.file.string()},
                    {"program", program.path().string()},
                    {"plan", withoutLocalPaths(savedForm(plan, tree)).toJson()},
                    {"allow_fixed_shapes", options.acceptFixedShapes != nullptr}});
    const std::shared_ptr<PythonProcess> python = model.python ? model.python : std::make_shared<PythonProcess>();
    return python->ask(request, progress, [&](const Json& limitation) {
        if (options.acceptFixedShapes)
            options.acceptFixedShapes(limitation);
    });
}

/// Exports a program and fills in the result. It needs the local engine, since a server cannot see the scratch file.
void exportProgram(Engine& local, const JobInput& input, const ExportOptions& options, ExportResult& result,
                   const Progress& progress)
{
    ExportSummary& summary = result.summary = examineExport(*input.tree, input.plan, progress);
    if (!summary.overflows.empty() && !options.allowOverflow)
        return;

    // The file is written for the CPU, from which torch.export.passes.move_to_device_pass takes it anywhere.
    const ScratchFile program;
    CheckOptions onCpu{.settings = options.settings, .programFile = program.path()};
    onCpu.settings.device = "cpu";
    const CheckReport checked = local.check(input.model, input.plan, onCpu, progress);
    result.repairs = checked.repairs;
    for (const std::string& line : checked.changedBranches)
        summary.notes.push_back(fmt::format(
            "Under this plan the model takes another branch at {}, and the program keeps the captured one, so the two "
            "differ. Export the model's source, which is recorded under this very plan.",
            line));

    const Json answer =
        writeProgram(input.model, *input.tree, {input.plan, checked.repairs}, program, options, progress);
    const std::vector<std::string> notes = answer.at("notes");
    if (answer.at("written") == false) {
        result.fixedShapes = notes.at(0);
        return;
    }
    summary.written = true;
    summary.fileBytes = answer.at("bytes");
    summary.notes.insert(summary.notes.end(), notes.begin(), notes.end());
}

/// Compares the plan's run with the live model, and returns the repairs that the run needed, if it could be made.
std::optional<std::vector<PlanRepair>> verifyRun(Engine& engine, const JobInput& input, const RunSettings& settings,
                                                 Verification& verification, const Progress& progress)
{
    try {
        const CheckReport checked = engine.check(input.model, input.plan, {settings, true}, progress);
        verification = checked.verification;
        return checked.repairs;
    } catch (const Error& error) {
        progress.throwIfCancelled();
        if (error.kind() != Error::Kind::System) // such as a device that does not exist
            throw;
        verification.detail = fmt::format("the run failed ({})", firstLineOf(error.what()));
        return std::nullopt;
    }
}

/// Loads a written export again if there is a check, and ends its notes with how to load it and what is known of that.
void addLoading(const JobInput& input, const ExportOptions& options, const std::optional<ExportCheck>& check,
                ExportResult& result, const Progress& progress)
{
    const auto component = options.wholePipeline ? componentFolder(input.model, *input.tree) : std::nullopt;
    if (check && result.loader.kind != Loader::Kind::Compressed) // that one was loaded before it had its name
        result.loading =
            check->load(result.loader, component ? options.path / component->filename() : options.path, progress);
    else if (!check)
        result.loading = LoadingReport::unverified(
            options.verify ? "that needs the live model: a Hugging Face id or folder, timm:NAME or file.py:function"
                           : "it was not loaded again");
    if (!result.loading.autoClass.empty())
        result.loader.name = result.loading.autoClass;

    std::vector<std::string>& notes = result.summary.notes;
    if (const std::string sentences = result.loader.sentences(); !sentences.empty())
        notes.push_back(sentences);
    if (result.verification.equal == false || (check && options.verify && !result.verification.equal))
        notes.push_back(result.verification.sentence());
    notes.insert(notes.end(), result.loading.notes.begin(), result.loading.notes.end());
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

std::string ExportResult::describe(std::string_view fileName) const
{
    if (findings.empty())
        return summary.describe(fileName);
    if (summary.written)
        return summary.describe(fileName) + "\nThese tensors were written all the same:" + listWeightFindings(findings);
    const std::string damage =
        fmt::format("the plan would destroy {}:{}\nThese rules keep {} as stored:\n  fix: {}",
                    formatCount(findings.size(), "tensor", "tensors"), listWeightFindings(findings),
                    findings.size() == 1 ? "it" : "them", asOptions(combinedFix(findings)));
    return (summary.overflows.empty() ? "Nothing was written, because " : summary.describe(fileName) + " Also, ") +
           damage;
}

ExportResult exportJob(Engines& engines, const JobInput& given, const ExportOptions& options, const Progress& progress)
{
    const ModuleTree& tree = *given.tree;
    // Bare weights are written from the file as it was opened, and need no engine.
    Engine& engine = tree.checkpoint().hasGraph ? given.engineIn(engines) : engines.of(given.model);
    const bool isInPipeline = options.wholePipeline && componentFolder(given.model, tree);
    const Resolution resolution = resolve(given.plan, tree);
    checkCompressedExport(tree, given.planToWrite(), resolution, options.path, isInPipeline);
    checkExportDestination(given.model, tree, options);
    const bool loadsFirst = !resolution.formats.empty() && given.model.source && !options.skipsLoading;
    JobInput input = given;
    input.plan = calibratedPlan(engines, given, options.settings, progress);

    ExportResult result{.provenance = {given.plan, options.settings, {}, true}, .verification = options.verification};
    std::optional<std::vector<PlanRepair>> verifiedRepairs;
    const bool verifies = options.verify && input.model.source;
    if (verifies && !result.verification.equal)
        verifiedRepairs = verifyRun(engine, input, options.settings, result.verification, progress);

    const ExportFormat format = exportFormatOf(options.path);
    ExportSummary& summary = result.summary;
    result.findings = weightFindings(tree, resolution, progress);
    if (!result.findings.empty() && !options.allowDamage) {
        summary = examineExport(tree, input.plan, progress);
        if (options.allowOverflow || format == ExportFormat::Python)
            summary.overflows.clear();
        return result;
    }

    const JobInput known{input.model, input.tree, input.plan, verifiedRepairs};
    std::vector<std::string> notes;
    const PlanToWrite checked =
        isProgram(format) ? known.planToWrite() : withRepairs(engines, known, options.settings, notes, progress);
    result.repairs = checked.repairs;
    result.loader = loaderOf(tree, checked, options.path, isInPipeline);
    std::optional<ExportCheck> check;
    if (verifies || loadsFirst)
        check.emplace(input, options.settings, result.loader, progress);
    decltype(FolderOptions::check) loadStaged;
    if (check && result.loader.kind == Loader::Kind::Compressed)
        loadStaged = [&](const auto& files) { result.loading = check->loadStaged(result.loader, files, progress); };

    if (isProgram(format))
        exportProgram(engines.at({}), known, options, result, progress);
    else if (format == ExportFormat::Python)
        summary = writeSnippet(tree, checked, options);
    else
        summary = writeWeights(input.model, tree, checked, result.loader, options, loadStaged, progress);
    summary.notes.insert(summary.notes.end(), notes.begin(), notes.end());
    if (summary.written)
        addLoading(input, options, check, result, progress);
    return result;
}

std::string snippetJob(Engines& engines, const JobInput& input, const RunSettings& settings,
                       const std::optional<OptimizerSettings>& optimizer, const Progress& progress)
{
    const bool canRun = input.tree->checkpoint().hasGraph;
    return pythonSnippet(*input.tree, canRun ? checkJob(engines, input, settings, progress) : input.planToWrite(),
                         optimizer);
}

} // namespace halfwise
