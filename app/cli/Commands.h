#pragma once

// Each command returns its exit status, or throws an Error that carries one.

#include "app/cli/Printing.h"
#include "app/jobs/training/WatchJob.h"
#include "app/process/SetUp.h"
#include "app/sources/Attachment.h"
#include "app/sources/Examples.h"
#include "app/sources/Opening.h"
#include "core/plan/Resolution.h"
#include "core/plan/edits/Presets.h"
#include "core/report/options/SearchOptions.h"

namespace halfwise {

/// The parsed command line of `halfwise`. Each command reads only the options that it takes.
struct Arguments {
    CaptureRequest model;
    std::string engine; ///< The command that starts a remote engine, or empty for the local one.
    std::string planFile;
    std::vector<Preset> presets;
    std::vector<std::string> rules;
    std::vector<std::string> pins;
    std::string autocast;
    std::vector<std::string> noAutocast;
    std::optional<Rounding> rounding;
    std::vector<Precision> formats; ///< The candidates of `search` and `formats`.
    std::optional<LossScale> lossScale;
    std::optional<bool> masterWeights;
    Attachment attachment;
    std::string secondCheckpoint; ///< What `diff` compares with the model.
    std::string output;
    std::string savePlan;
    std::string record;
    std::string htmlReport;
    std::string csv;
    std::vector<std::string> compared;    ///< The plan files, projects and presets to compare.
    std::vector<std::string> moreRecords; ///< The records to open in the window beside MODEL.
    RunOptions run{.ownErrors = true};
    std::optional<DType> target;
    std::optional<std::uint64_t> budget;
    SearchGoal goal; ///< Its measure also serves `evaluate` and `compare`.
    /// One function for each training option that was given, which sets that option in a recipe.
    std::vector<std::function<void(Recipe&)>> recipeEdits;
    std::optional<std::uint64_t> maxShardBytes;
    WatchRequest watch;
    PrintStyle style;
    bool showsWindow = false;
    bool stats = false;
    bool allowOverflow = false;
    bool allowDamage = false;
    bool linkWeights = false;
    bool verify = false;
    bool skipsLoading = false;
    bool measure = false;
    bool skipsMetrics = false;
    bool install = false;
    bool clearsCache = false;
    bool training = false;      ///< True if `bench` or `convert` is to cover training.
    bool namesPipeline = false; ///< True if --component was given; `model` is then that component's folder.

    /// Builds the plan from the plan file (or else an example's plan, or else `carried`), then the presets, and then
    /// the rules of --set. Without a tree, norms-fp32 is left out, and the matches of --no-autocast are not checked.
    Plan plan(const ModuleTree* tree = nullptr, const Plan& carried = {}) const
    {
        const std::optional<Example> example = exampleNamed(model.source);
        Plan result = !planFile.empty() ? Plan::load(planFile) : example ? example->plan : carried;
        for (const Preset& preset : presets) {
            if (tree)
                applyPreset(preset, *tree, result);
            else if (preset.whole)
                result.assign({"*", *preset.whole});
        }
        for (const std::string& rule : rules)
            result.append({Rule::parse(rule)});
        for (const std::string& pin : pins)
            result.pin(pin);
        if (!autocast.empty())
            result.autocast = parseAutocast(autocast);
        if (tree && !noAutocast.empty()) {
            if (!result.autocast)
                throw badInput("--no-autocast takes modules out of autocast, and the plan has none. Add --autocast.");
            checkNoAutocast(noAutocast, *tree);
        }
        result.leaveAutocast(noAutocast);
        if (rounding) { // it is then calibrated anew, on this command's samples
            result.rounding = *rounding;
            result.calibration.reset();
        }
        result.lossScale = lossScale.value_or(result.lossScale);
        result.masterWeights = masterWeights.value_or(result.masterWeights);
        return result;
    }

    /// Returns the default training recipe, or the named example's, with the training options applied to it.
    Recipe recipe() const
    {
        Recipe result = exampleNamed(model.source).value_or(Example()).recipe.value_or(Recipe());
        for (const auto& edit : recipeEdits)
            edit(result);
        result.optimizer.check();
        return result;
    }

    /// Returns the model to run, which for a bare checkpoint is the model whose configuration lies beside it.
    CaptureRequest runnableModel() const { return sourceBeside(model).value_or(model); }
};

int inspectCommand(const Arguments& arguments);
int diffCommand(const Arguments& arguments);
int convertCommand(const Arguments& arguments);
int captureCommand(const Arguments& arguments);
int runCommand(const Arguments& arguments);
int evaluateCommand(const Arguments& arguments);
int trainCommand(const Arguments& arguments);
int watchCommand(const Arguments& arguments);
int searchCommand(const Arguments& arguments);
int formatsCommand(const Arguments& arguments);
int benchCommand(const Arguments& arguments);
int compareCommand(const Arguments& arguments);
int attachCommand(const Arguments& arguments);
int reportCommand(const Arguments& arguments);
int cacheCommand(const Arguments& arguments);
int doctorCommand(const Arguments& arguments);
/// Builds the window if it is pending. Throws if this installation has no window, or there is no display for it.
void requireWindow(Prefetch prefetch = Prefetch::Nothing);
/// Replaces this process with halfwise-gui, and returns only by throwing.
int windowCommand(const Arguments& arguments);

} // namespace halfwise
