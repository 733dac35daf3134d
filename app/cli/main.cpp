// halfwise: the command line, which also starts the window.

#include "app/cli/Commands.h"
#include "app/cli/Terminal.h"
#include "core/base/Text.h"

#include <CLI/CLI.hpp>

namespace halfwise {
namespace {

using Command = int (*)(const Arguments&);

constexpr const char* kExamples = R"(Examples:
  halfwise                                  the window, on an example that overflows in fp16
  halfwise inspect model.safetensors --stats
  halfwise convert last.ckpt --set state_dict=bf16 -o last-bf16.ckpt
  halfwise run google/flan-t5-small --set '*=fp16'
  halfwise run example:lstm_state           an everyday failure; 'example:' alone lists them
  halfwise run model.py:build --weights best.pth --autocast bf16 --verify
  halfwise train distilbert/distilgpt2 --autocast fp16 --loss-scale dynamic --lr 5e-5 --steps 50 --record mixed.h5
  halfwise mixed.h5 pure.h5                 the window, with the curves of both records
  halfwise capture timm:resnet18.a1_in1k -o resnet.pt2
  halfwise convert resnet.pt2 --set '*=fp16' --set type:BatchNorm2d=fp32 -o resnet-mixed.pt2

Exit status: 0 done, 1 the plan is unsafe, 2 bad input or usage, 3 the engine or the system failed.)";

void addPlanOptions(CLI::App& command, Arguments& arguments)
{
    command.add_option("--plan", arguments.planFile, "A plan file")->type_name("FILE");
    command
        .add_option("--set", arguments.rules,
                    "A rule, applied after the file. MATCH is GLOB, type:CLASS, own:GLOB or input:NAME")
        ->type_name("MATCH=DTYPE")
        ->allow_extra_args(false);
    command.add_option("--autocast", arguments.autocast, "Run under torch.autocast: fp16, bf16 or none")
        ->type_name("DTYPE");
}

void addModelOptions(CLI::App& command, CaptureRequest& model)
{
    command.add_option("--data", model.data, "Your samples: a text file, or a folder of images or WAV files")
        ->type_name("PATH");
    command
        .add_option("--inputs", model.inputs, "Your arrays, named after the model's inputs: safetensors, .npz or HDF5")
        ->type_name("FILE");
    command.add_option("--weights", model.weights, "Other weights for the same model")->type_name("CHECKPOINT");
    command.add_flag("--trust-remote-code", model.trustRemoteCode, "Run the Python code in a model's repository");
}

void addEngineOptions(CLI::App& command, Arguments& arguments)
{
    const auto checkDevice = [](const std::string& name) -> std::string {
        const bool numbered = name.starts_with("cuda:") && name.size() > 5 &&
                              name.find_first_not_of("0123456789", 5) == std::string::npos;
        return numbered || name == "auto" || name == "cpu" || name == "cuda" ? "" : "use auto, cpu, cuda or cuda:N";
    };
    command.add_option("--device", arguments.run.device, "auto (a GPU if there is one), cpu, cuda or cuda:N")
        ->transform(lowerCase)
        ->check(checkDevice)
        ->type_name("DEVICE");
    command.add_flag("--exact", arguments.run.exact,
                     "PyTorch's own CPU kernels; otherwise the CPU stands in for a GPU");
}

void addVerifyOption(CLI::App& command, Arguments& arguments)
{
    command.add_flag("--verify", arguments.verify,
                     "Compare an exact run with the live model in PyTorch; needs a source");
}

/// Those that `run` and `train` share.
void addMeasuringOptions(CLI::App& command, Arguments& arguments)
{
    addPlanOptions(command, arguments);
    addModelOptions(command, arguments.model);
    addEngineOptions(command, arguments);
    command
        .add_option_function<std::string>(
            "--reference", [&](const std::string& name) { arguments.run.reference = dtypeFromName(name); },
            "What errors are measured against (default fp32)")
        ->transform(CLI::IsMember({"fp32", "fp64", "none"}, CLI::ignore_case))
        ->type_name("");
    command.add_option("--record", arguments.record, "Write every measurement to an HDF5 file")->type_name("FILE.h5");
}

void addTrainOptions(CLI::App& command, Arguments& arguments)
{
    const auto add = [&]<class Value>(const char* name, const char* type, Value Recipe::*setting,
                                      Value (*parse)(std::string_view), const char* description) {
        const auto note = [&arguments, setting, parse](const std::string& text) {
            arguments.recipeEdits.emplace_back(
                [setting, value = parse(text)](Recipe& recipe) { recipe.*setting = value; });
        };
        command.add_option_function<std::string>(name, note, description)->type_name(type);
    };
    add("--steps", "N", &Recipe::steps, parseSteps, "Step i uses batch i modulo their number (default 50)");
    add("--optimizer", "sgd|adamw", &Recipe::optimizer, parseOptimizer, "With PyTorch's defaults (default adamw)");
    add("--lr", "X", &Recipe::learningRate, parseLearningRate, "The learning rate (default 1e-3)");
    add("--loss-scale", "none|dynamic|NUMBER", &Recipe::lossScale, LossScale::parse,
        "dynamic follows GradScaler (default none)");
    command.add_flag_callback(
        "--master-weights",
        [&] { arguments.recipeEdits.emplace_back([](Recipe& recipe) { recipe.masterWeights = true; }); },
        "Update fp32 copies of the fp16 and bf16 parameters");
}

void addRunOptions(CLI::App& command, Arguments& arguments)
{
    addVerifyOption(command, arguments);
    command.add_option("--repeat", arguments.run.repeat, "Time N more passes")
        ->check(CLI::Range(0, 1'000'000).description(""))
        ->type_name("N");
    command.add_option("--save-plan", arguments.savePlan, "Write the plan, with its repairs and each tensor's dtype")
        ->type_name("FILE");
    command.add_option("--save-outputs", arguments.run.saveOutputs, "Write the first batch's outputs as safetensors")
        ->type_name("FILE");
    command.add_flag_callback(
        "--no-fixes", [&] { arguments.run.fixes = false; }, "Skip the further runs that look for fixes");
}

int dispatch(int argc, char** argv)
{
    Arguments arguments;
    Command chosen = windowCommand;
    CLI::App app("Halfwise shows where a PyTorch model breaks in low precision.", "halfwise");
    app.set_version_flag("--version", "halfwise " HALFWISE_VERSION);
    app.add_option("MODEL", arguments.model.source, "A checkpoint, a source or a record to open in the window")
        ->type_name("");
    app.add_option("RECORDS", arguments.moreRecords, "Records of training runs, to show their curves with it")
        ->check(CLI::ExistingFile.description(""))
        ->type_name("");
    app.require_subcommand(0, 1);

    const auto add = [&](const char* name, const char* description, Command command) -> CLI::App& {
        CLI::App& subcommand = *app.add_subcommand(name, description);
        subcommand.callback([&chosen, command] { chosen = command; });
        subcommand.add_flag("--json", arguments.style.json, "Print one JSON object");
        return subcommand;
    };
    const auto require = [](CLI::App& command, const char* name, std::string& value, const char* description) {
        command.add_option(name, value, description)->required()->type_name(name[0] == '-' ? "FILE" : "");
    };

    CLI::App& inspect = add("inspect", "Show the module tree with dtypes, shapes and sizes", inspectCommand);
    require(inspect, "FILE", arguments.model.source,
            "A safetensors, torch.save, .pt2, HDF5, Keras or .npz file, or a Hugging Face folder");
    inspect.add_flag("--stats", arguments.stats, "Also scan the values, and show what fp16 and bf16 would do to them");

    CLI::App& capture = add("capture", "Record a model's forward pass in a .pt2 file", captureCommand);
    require(capture, "SOURCE", arguments.model.source, "A Hugging Face id or folder, timm:NAME, or file.py:function");
    require(capture, "-o,--output", arguments.output, "The .pt2 file to write");
    addModelOptions(capture, arguments.model);
    capture.add_flag("--train", arguments.model.train, "Dropout and batch normalisation as in training");

    CLI::App& run = add("run", "Run forward passes under a plan, measured against the reference", runCommand);
    require(run, "MODEL", arguments.model.source,
            "A source to capture, a .pt2 file, or weights beside their config.json");
    addMeasuringOptions(run, arguments);
    addRunOptions(run, arguments);

    CLI::App& train = add("train", "Train a copy of the weights under a plan, beside the reference", trainCommand);
    require(train, "MODEL", arguments.model.source, "A source to capture, or a .pt2 file that has a loss");
    addMeasuringOptions(train, arguments);
    addTrainOptions(train, arguments);

    CLI::App& report = add("report", "Print what run or train recorded, with no engine", reportCommand);
    require(report, "RECORD", arguments.model.source, "A file that --record or the window wrote");
    for (CLI::App* command : {&run, &train, &report})
        command->add_flag("--all", arguments.style.all, "List every module and every step");

    CLI::App& convert = add("convert", "Write the model under a plan", convertCommand);
    require(convert, "FILE", arguments.model.source, "A checkpoint, as a file or a folder, or a source to capture");
    require(convert, "-o,--output", arguments.output,
            "NAME.safetensors, .pt, .h5, .keras or .pt2, NAME.py for the plan as Python, or a Hugging Face folder");
    addPlanOptions(convert, arguments);
    addModelOptions(convert, arguments.model);
    addEngineOptions(convert, arguments);
    addVerifyOption(convert, arguments);
    convert.add_flag("--allow-overflow", arguments.allowOverflow, "Write even if finite weights become infinite");
    convert
        .add_option_function<std::uint64_t>(
            "--max-shard-size", [&](std::uint64_t bytes) { arguments.maxShardBytes = bytes; },
            "Split a folder's weights into shards of at most this size, such as 5GB")
        ->transform(CLI::AsSizeValue(true).description(""))
        ->type_name("SIZE");

    add("doctor", "Show versions and devices, and test the set-up", doctorCommand);
    app.footer(kExamples);

    try {
        app.parse(argc, argv);
    } catch (const CLI::Success& request) {
        return app.exit(request);
    } catch (const CLI::ParseError& error) {
        const auto named = app.get_subcommands();
        throw badInput("{}\nSee 'halfwise {}--help'.", error.what(), named.empty() ? "" : named[0]->get_name() + " ");
    }
    return chosen(arguments);
}

} // namespace
} // namespace halfwise

int main(int argc, char** argv)
{
    using halfwise::Error;
    try {
        return halfwise::dispatch(argc, argv);
    } catch (const std::exception& failure) {
        const auto* error = dynamic_cast<const Error*>(&failure);
        std::fflush(stdout);
        halfwise::printLines(stderr, std::string("halfwise: ") + failure.what());
        return static_cast<int>(error ? error->kind() : Error::Kind::System);
    }
}
