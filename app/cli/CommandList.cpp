#include "app/cli/CommandList.h"

#include "app/cli/Help.h"
#include "core/checkpoint/Formats.h"

#include <CLI/CLI.hpp>

namespace halfwise {
namespace {

constexpr const char* kModelHelp = "A source to capture, a .pt2 file, or weights beside their config.json";
constexpr const char* kSourceHelp = "A Hugging Face id or folder, timm:NAME, or file.py:function";

} // namespace

void addWindowOptions(CLI::App& app, Arguments& arguments)
{
    app.add_option("MODEL", arguments.model.source,
                   "A checkpoint, a source, a record or a project to open in the window")
        ->type_name("");
    app.add_option("RECORDS", arguments.moreRecords, "Records of training runs, to show their curves with it")
        ->check(CLI::ExistingFile.description(""))
        ->type_name("");
    addSourceOptions(app, arguments.model);
}

void addCommands(CLI::App& app, Arguments& arguments, Command& chosen)
{
    const auto add = [&](const char* name, const char* description, Command command) -> CLI::App& {
        CLI::App& subcommand = *app.add_subcommand(name, description);
        subcommand.footer(examplesFor(name));
        subcommand.callback([&chosen, command] { chosen = command; });
        subcommand.add_flag("--json", arguments.style.json, "Print one JSON object");
        return subcommand;
    };
    const auto require = [](CLI::App& command, const char* name, std::string& value, const std::string& description) {
        command.add_option(name, value, description)->required()->type_name(name[0] == '-' ? "FILE" : "");
    };

    CLI::App& inspect = add("inspect", "Show the module tree with dtypes, shapes and sizes", inspectCommand);
    require(inspect, "FILE", arguments.model.source,
            "A checkpoint's file or a Hugging Face folder. The formats are " + readableFormatList());
    inspect.add_flag("--stats", arguments.stats, "Also scan the values, and show what fp16 and bf16 would do to them");
    addSourceOption(inspect, arguments.model, "component");

    CLI::App& diff = add("diff", "Show what changed between two checkpoints, by module, worst first", diffCommand);
    require(diff, "FIRST", arguments.model.source, "The original, as a file or a folder. Errors are relative to it");
    require(diff, "SECOND", arguments.secondCheckpoint, "The checkpoint to compare with it, in any format");
    diff.add_flag("--all", arguments.style.all, "List every tensor");

    CLI::App& attach =
        add("attach", "Write a source that joins your class, checkpoint, inputs and loss", attachCommand);
    require(attach, "CODE", arguments.attachment.code, "The .py file that defines the model");
    attach.add_option("-o,--output", arguments.output, "The .py file to write (default: beside CODE)")
        ->type_name("FILE");
    addAttachOptions(attach, arguments.attachment);

    CLI::App& capture =
        add("capture", "Record a model's forward pass, weights and samples in a .pt2 file", captureCommand);
    require(capture, "SOURCE", arguments.model.source, kSourceHelp);
    require(capture, "-o,--output", arguments.output, "The .pt2 file to write");
    addSourceOptions(capture, arguments.model);
    addSourceOption(capture, arguments.model, "train");
    capture.add_flag("--link-weights", arguments.linkWeights,
                     "Leave a hub model's weights in its checkpoint; PyTorch cannot load such a capture");

    CLI::App& run = add("run", "Run forward passes under a plan, measured against the reference", runCommand);
    require(run, "MODEL", arguments.model.source, kModelHelp);
    addMeasuringOptions(run, arguments);
    addRunOptions(run, arguments);

    CLI::App& evaluate =
        add("evaluate", "Judge a plan by its metrics on all your data, beside the reference", evaluateCommand);
    require(evaluate, "SOURCE", arguments.model.source, kSourceHelp);
    addPlanOptions(evaluate, arguments);
    addRoundingOption(evaluate, arguments);
    addMetricOptions(evaluate, arguments.goal.measure, true);
    addSourceOptions(evaluate, arguments.model);
    addSettingOptions(evaluate, arguments);
    evaluate.add_flag("--all", arguments.style.all, "List every sample whose answer changed");

    CLI::App& train = add("train", "Train a copy of the weights under a plan, beside the reference", trainCommand);
    require(train, "MODEL", arguments.model.source, "A source to capture, or a .pt2 file that has a loss");
    addMeasuringOptions(train, arguments);
    addTrainOptions(train, arguments);

    CLI::App& watch = add("watch", "Run your own program unchanged, and find its first inf or NaN", watchCommand);
    addWatchOptions(watch, arguments);

    CLI::App& search = add("search", "Find the best plan for a tolerance, a requirement or a size", searchCommand);
    require(search, "MODEL", arguments.model.source, kModelHelp);
    search.add_option("-o,--output", arguments.output, "The plan file to write, if a plan passes")->type_name("FILE");
    addSearchOptions(search, arguments);

    CLI::App& formats =
        add("formats", "Estimate what each low-bit format would do to each linear layer", formatsCommand);
    require(formats, "MODEL", arguments.model.source, kModelHelp);
    addFormatsOption(formats, arguments, "The formats to compare, with commas between (default: some of each kind)");
    formats.add_option("--layers", arguments.style.operations, "Show why these layers suffer, in each format")
        ->type_name("MATCH");
    formats.add_flag("--all", arguments.style.all, "List every layer");
    addRuleOptions(formats, arguments);
    addSourceOptions(formats, arguments.model);
    addSettingOptions(formats, arguments, {"exact", "reference"});

    CLI::App& bench = add("bench", "Measure time and memory in plain PyTorch, beside fp32 and autocast", benchCommand);
    require(bench, "SOURCE", arguments.model.source, kSourceHelp);
    addPlanOptions(bench, arguments);
    addSourceOptions(bench, arguments.model);
    addSettingOptions(bench, arguments, {"exact", "reference"});
    bench.add_flag("--train", arguments.training, "Measure a training step, and not inference");
    addOptimizerOptions(bench, arguments, {"accumulate", "warmup"});

    CLI::App& compare =
        add("compare", "Set plans side by side: size, error, findings, metrics, time and memory", compareCommand);
    require(compare, "MODEL", arguments.model.source, kModelHelp);
    compare
        .add_option("PLANS", arguments.compared,
                    "Plan files, projects, presets such as fp16,norms-fp32 or int8, or 'stored'")
        ->required()
        ->type_name("");
    addRoundingOption(compare, arguments);
    addSourceOptions(compare, arguments.model);
    addSettingOptions(compare, arguments);
    addMetricOptions(compare, arguments.goal.measure, false);
    compare.add_flag("--no-metrics", arguments.skipsMetrics, "Do not evaluate the plans on all of --data")
        ->excludes("--metric");
    compare.add_flag("--measure", arguments.measure, "Also measure time and memory in plain PyTorch; needs a source");

    CLI::App& report = add("report", "Print what run, train or watch recorded, with no engine", reportCommand);
    require(report, "RECORD", arguments.model.source, "A file that --record or the window wrote");
    for (CLI::App* command : {&run, &train, &watch, &report})
        command->add_flag("--all", arguments.style.all, "List every module and every step");
    search.add_flag("--all", arguments.style.all, "List every module that stays in a wider dtype");
    for (CLI::App* command : {&run, &report})
        command
            ->add_option("--operations", arguments.style.operations,
                         "List these modules' operations, with their source lines")
            ->type_name("MATCH");
    for (CLI::App* command : {&run, &evaluate, &train, &compare, &report})
        command->add_option("--report", arguments.htmlReport, "Write one page with the results, for a colleague")
            ->type_name("FILE.html");
    for (CLI::App* command : {&run, &evaluate, &train, &report})
        command->add_option("--csv", arguments.csv, "Write the figures of each module, sample or training step")
            ->type_name("FILE.csv");

    CLI::App& convert = add("convert", "Write the model under a plan", convertCommand);
    require(convert, "FILE", arguments.model.source, "A checkpoint, as a file or a folder, or a source to capture");
    require(convert, "-o,--output", arguments.output,
            "NAME" + exportExtensionList() + " or .pt2, NAME.py for the plan as Python, or a Hugging Face folder");
    addConvertOptions(convert, arguments);

    CLI::App& cache = add("cache", "Show what the cache holds, and its limit", cacheCommand);
    cache.add_flag("--clear", arguments.clearsCache, "First remove all that no running command or window has open");

    CLI::App& doctor = add("doctor", "Show versions and devices, and test the set-up", doctorCommand);
    doctor.add_flag("--install", arguments.install,
                    "First set up all that is missing. PyTorch is a download of some 3 GB");
    addSourceOption(doctor, arguments.model, "python");
    for (CLI::App* command : {&app, &run, &evaluate, &train, &search, &formats, &bench, &compare, &doctor})
        addRemoteOption(*command, arguments);
}

} // namespace halfwise
