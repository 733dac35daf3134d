#include "app/cli/Commands.h"
#include "app/cli/Terminal.h"
#include "app/client/Exporter.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"

namespace halfwise {

namespace {

/// Weights convert as they are, at once and with no PyTorch, unless the job needs the model around them.
std::pair<Model, ModuleTree> openFor(const Arguments& arguments, const Progress& progress)
{
    const Plan plan = arguments.plan();
    const ExportFormat format = exportFormatOf(arguments.output);
    if (arguments.maxShardBytes && format != ExportFormat::Folder)
        throw badInput("Shards go into a folder with their index, and {} is a file. Name a folder after -o.",
                       arguments.output);
    const bool needsModel = format == ExportFormat::Pt2 || format == ExportFormat::Python || arguments.verify;
    if (!needsModel && namesCheckpoint(arguments.model)) {
        ModuleTree tree(openCheckpoint(arguments.model.source));
        try {
            resolve(plan, tree);
            return {Model{arguments.model.source}, std::move(tree)};
        } catch (const Error&) { // the model has classes, inputs and names that its files lack
            if (tree.checkpoint().folder.empty() || !modelBehind(tree.checkpoint()))
                throw;
        }
    }
    Model model = locateModel(
        needsModel || namesCheckpoint(arguments.model) ? arguments.runnableModel() : arguments.model, progress);
    model.named = arguments.model;
    return {model, ModuleTree(openCheckpoint(model.file))};
}

} // namespace

int convertCommand(const Arguments& arguments)
{
    // The model's own files are checked once it is open, since its weights may be converted onto themselves.
    InputFiles inputs;
    for (const std::string& path : {arguments.planFile, arguments.model.data, arguments.model.inputs})
        inputs.add(path);
    if (exportFormatOf(arguments.output) != ExportFormat::Folder)
        inputs.checkOutput("The export", arguments.output);
    ProgressLine line;
    const auto [model, tree] = openFor(arguments, line.progress());
    std::vector<std::string> notes = tree.checkpoint().notes;
    const Plan plan = arguments.plan(&tree, planCarriedBy(arguments.model, tree, notes));
    Runner runner;
    Exporter exporter(runner, model, tree, line.progress());
    ExportOptions options{arguments.run.device,    arguments.run.exact,    arguments.allowOverflow, {},
                          arguments.maxShardBytes, arguments.namesPipeline};
    options.allowDamage = arguments.allowDamage;
    options.inputs = inputs;
    if (arguments.training || !arguments.recipeEdits.empty())
        options.optimizer = arguments.recipe().forSnippet();
    options.acceptFixedShapes = [&](const std::string& limitation) {
        line.clear();
        printLines(stderr, limitation);
    };
    exporter.checkDestination(arguments.output, options);
    resolve(plan, tree);
    if (arguments.verify)
        options.verification = runner.verify(model, plan, arguments.run.device, line.progress());
    const Verification& verification = options.verification;
    ExportOutcome outcome = exporter.write(plan, arguments.output, options);
    ExportSummary& summary = outcome.summary;
    summary.notes.insert(summary.notes.begin(), notes.begin(), notes.end());
    line.clear();

    if (arguments.style.json) {
        OrderedJson json{{"output", summary.written ? OrderedJson(arguments.output) : OrderedJson()},
                         {"tensors", summary.tensors},
                         {"converted", summary.converted},
                         {"bytes", summary.fileBytes},
                         {"mixed", summary.mixed},
                         {"verified", verification.equal ? OrderedJson(*verification.equal) : OrderedJson()},
                         {"retraced", verification.retraced},
                         {"repairs", outcome.repairs ? repairsToJson(*outcome.repairs) : OrderedJson()},
                         {"notes", summary.notes},
                         {"left_out", summary.leftOut},
                         {"overflows", OrderedJson::array()},
                         {"findings", OrderedJson::array()}};
        for (const Finding& finding : outcome.findings)
            json["findings"].push_back(finding.toJson());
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
    return 0;
}

} // namespace halfwise
