#include "app/cli/Commands.h"
#include "app/cli/Terminal.h"
#include "app/jobs/OpenJob.h"
#include "app/jobs/exporting/ExportJob.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"

namespace halfwise {

namespace {

/// Returns the export's options, and refuses what is wrong with them before a slow capture.
ExportOptions exportOptionsOf(const Arguments& arguments)
{
    ExportOptions options{.settings = arguments.run.settings,
                          .path = arguments.output,
                          .verify = arguments.verify,
                          .skipsLoading = arguments.skipsLoading,
                          .allowOverflow = arguments.allowOverflow,
                          .allowDamage = arguments.allowDamage,
                          .maxShardBytes = arguments.maxShardBytes,
                          .wholePipeline = arguments.namesPipeline};
    if (arguments.training || !arguments.recipeEdits.empty())
        options.optimizer = arguments.recipe().optimizer;
    for (const std::string& path : {arguments.planFile, arguments.model.data, arguments.model.inputs})
        options.inputs.add(path);
    if (exportFormatOf(options.path) == ExportFormat::Folder)
        return options;
    // The job checks the model's own files once they are open, since weights may be converted onto themselves.
    options.inputs.checkOutput("The export", options.path);
    if (options.maxShardBytes)
        throw badInput("Shards go into a folder with their index, and {} is a file. Name a folder after -o.",
                       arguments.output);
    return options;
}

/// Opens the model. A checkpoint whose model is needed only to verify is opened bare if that cannot be built.
OpenModel openToConvert(const Arguments& arguments, ExportFormat format, const Progress& progress)
{
    const bool needsModel = isProgram(format) || format == ExportFormat::Python;
    try {
        return openToExport(arguments.model, arguments.plan(), needsModel || arguments.verify, progress);
    } catch (const Error& error) {
        progress.throwIfCancelled();
        if (needsModel || !arguments.verify || !namesCheckpoint(arguments.model) || appliesAdapter(arguments.model))
            throw;
        OpenModel weights = openToExport(arguments.model, arguments.plan(), false, progress);
        weights.notes.push_back(fmt::format("Its model could not be built: {}", error.what()));
        return weights;
    }
}

OrderedJson loadingJson(const ExportResult& outcome, const std::string& path)
{
    const Loader& loader = outcome.loader;
    OrderedJson json{{"loader", loader.key()}, {"code", loader.code(path)}};
    if (loader.kind == Loader::Kind::PlanCode)
        json.update({{"bytes", loader.plannedBytes}, {"plain_bytes", loader.plainBytes}});
    json.update(OrderedJson(outcome.loading));
    json.erase("notes");
    return json;
}

} // namespace

int convertCommand(const Arguments& arguments)
{
    ExportOptions options = exportOptionsOf(arguments);
    ProgressLine line;
    options.acceptFixedShapes = [&](const std::string& limitation) {
        line.clear();
        printLines(stderr, limitation);
    };
    const OpenModel opened = openToConvert(arguments, exportFormatOf(options.path), line.progress());

    Engines engines;
    const JobInput input{opened.model, opened.tree, arguments.plan(opened.tree.get(), opened.carried)};
    ExportResult outcome = exportJob(engines, input, options, line.progress());
    ExportSummary& summary = outcome.summary;
    summary.notes.insert(summary.notes.begin(), opened.notes.begin(), opened.notes.end());
    line.clear();

    if (arguments.style.json) {
        OrderedJson json{{"output", summary.written ? OrderedJson(arguments.output) : OrderedJson()},
                         {"tensors", summary.tensors},
                         {"converted", summary.converted},
                         {"bytes", summary.fileBytes},
                         {"mixed", summary.mixed},
                         {"verified", outcome.isVerified()},
                         {"retraced", outcome.verification.isRecorded},
                         {"loading", summary.written ? loadingJson(outcome, arguments.output) : OrderedJson()},
                         {"repairs", outcome.repairs},
                         {"notes", summary.notes},
                         {"left_out", summary.leftOut},
                         {"overflows", OrderedJson::array()},
                         {"findings", outcome.findings}};
        for (const WeightOverflow& overflow : summary.overflows)
            json["overflows"].push_back(
                {{"tensor", overflow.tensor}, {"dtype", dtypeName(overflow.dtype)}, {"count", overflow.count}});
        fmt::print("{}\n", dumpJson(json, 2));
    }
    if (!summary.written) {
        std::vector<std::string> flags;
        if (!summary.overflows.empty() && !arguments.allowOverflow)
            flags.emplace_back("--allow-overflow");
        if (!outcome.findings.empty() && !arguments.allowDamage)
            flags.emplace_back("--allow-damage");
        throw Error(Error::Kind::Unsafe,
                    fmt::format("{}\nOr pass {}.", outcome.describe(arguments.output), listing(flags, 2)));
    }
    if (!arguments.style.json)
        printLines(stdout, outcome.describe(arguments.output));
    return outcome.loading.passed == false ? static_cast<int>(Error::Kind::Unsafe) : 0;
}

} // namespace halfwise
