#pragma once

// The groups of options that the commands are made of.

#include "app/cli/Commands.h"

namespace CLI { // NOLINT(readability-identifier-naming)
class App;
}

namespace halfwise {

/// Adds an option for each row of `kSettingOptions`, apart from those with the keys in `except`.
void addSettingOptions(CLI::App& command, Arguments& arguments, const std::set<std::string_view>& except = {});
/// Adds an option for each row of `kSourceOptions`, apart from the MODEL itself and --train.
void addSourceOptions(CLI::App& command, CaptureRequest& model);
/// Adds the option for the one row of `kSourceOptions` that has this key.
void addSourceOption(CLI::App& command, CaptureRequest& model, std::string_view key);

/// Adds the options of a plan that a forward pass depends on.
void addRuleOptions(CLI::App& command, Arguments& arguments);
void addPlanOptions(CLI::App& command, Arguments& arguments);
void addRoundingOption(CLI::App& command, Arguments& arguments);
void addFormatsOption(CLI::App& command, Arguments& arguments, const char* help);
void addRemoteOption(CLI::App& command, Arguments& arguments);
/// Adds an option for each row of `optimizerOptions`, apart from those with the keys in `except`.
void addOptimizerOptions(CLI::App& command, Arguments& arguments, const std::set<std::string_view>& except = {});
/// Adds the command-line options that `halfwise run` and `halfwise train` share.
void addMeasuringOptions(CLI::App& command, Arguments& arguments);
void addRunOptions(CLI::App& command, Arguments& arguments);
void addTrainOptions(CLI::App& command, Arguments& arguments);
void addWatchOptions(CLI::App& command, Arguments& arguments);
/// Adds --metric and --max-new-tokens, and with `canRequire` also --require.
void addMetricOptions(CLI::App& command, Measure& measure, bool canRequire);
void addSearchOptions(CLI::App& command, Arguments& arguments);
void addConvertOptions(CLI::App& command, Arguments& arguments);
void addAttachOptions(CLI::App& command, Attachment& attachment);

} // namespace halfwise
