#pragma once

// Each command returns its exit status, or throws an Error that carries one.

#include "app/cli/Printing.h"
#include "app/client/Attachment.h"
#include "app/client/Examples.h"
#include "app/client/Opening.h"
#include "core/plan/Presets.h"
#include "core/report/SearchReport.h"

namespace halfwise {

/// Everything that the command line can say. Each command reads its own part.
struct Arguments {
    CaptureRequest model;
    std::string engine; ///< the command that starts it, or empty for the one on this machine
    std::string planFile;
    std::vector<Preset> presets;
    std::vector<std::string> rules;
    std::vector<std::string> pins;
    std::string autocast;
    std::optional<LossScale> lossScale;
    std::optional<bool> masterWeights;
    Attachment attachment;
    std::string output;
    std::string savePlan;
    std::string record;
    std::string htmlReport;
    std::string csv;
    std::vector<std::string> compared;    ///< plan files, projects and presets
    std::vector<std::string> moreRecords; ///< for the window, after the first
    RunOptions run{.ownErrors = true};
    SearchGoal goal;
    /// What the options of `train` change in a recipe.
    std::vector<std::function<void(Recipe&)>> recipeEdits;
    std::optional<std::uint64_t> maxShardBytes;
    PrintStyle style;
    bool stats = false;
    bool allowOverflow = false;
    bool allowDamage = false;
    bool linkWeights = false;
    bool verify = false;
    bool measure = false;
    bool install = false;
    bool clearsCache = false;
    bool training = false;      ///< `bench` and `convert` are about a training step
    bool namesPipeline = false; ///< and `model` is the folder of its component

    /// The plan file, or else an example's own plan or the one that an export carries, then the presets, and then the
    /// rules of --set. The presets wait for a tree.
    Plan plan(const ModuleTree* tree = nullptr, const Plan& carried = {}) const
    {
        const std::optional<Example> example = exampleNamed(model.source);
        Plan result = !planFile.empty() ? Plan::load(planFile) : example ? example->plan : carried;
        for (std::size_t index = 0; tree && index < presets.size(); ++index)
            applyPreset(presets[index], *tree, result);
        for (const std::string& rule : rules)
            result.append({Rule::parse(rule)});
        for (const std::string& pin : pins)
            result.pin(pin);
        if (!autocast.empty())
            result.autocast = parseAutocast(autocast);
        result.lossScale = lossScale.value_or(result.lossScale);
        result.masterWeights = masterWeights.value_or(result.masterWeights);
        return result;
    }

    /// The usual one or an example's own, with the options after it.
    Recipe recipe() const
    {
        Recipe result = exampleNamed(model.source).value_or(Example()).recipe.value_or(Recipe());
        for (const auto& edit : recipeEdits)
            edit(result);
        return result;
    }

    /// A bare checkpoint stands for the model whose configuration lies beside it.
    CaptureRequest runnableModel() const { return sourceBeside(model).value_or(model); }
};

int inspectCommand(const Arguments& arguments);
int convertCommand(const Arguments& arguments);
int captureCommand(const Arguments& arguments);
int runCommand(const Arguments& arguments);
int trainCommand(const Arguments& arguments);
int searchCommand(const Arguments& arguments);
int benchCommand(const Arguments& arguments);
int compareCommand(const Arguments& arguments);
int attachCommand(const Arguments& arguments);
int reportCommand(const Arguments& arguments);
int cacheCommand(const Arguments& arguments);
int doctorCommand(const Arguments& arguments);
/// Becomes halfwise-gui, and returns only by throwing.
int windowCommand(const Arguments& arguments);

} // namespace halfwise
