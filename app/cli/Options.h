#pragma once

// The groups of options that the commands are made of.

#include "app/cli/Commands.h"

namespace CLI { // NOLINT(readability-identifier-naming)
class App;
}

namespace halfwise {

void addReferenceOption(CLI::App& command, Arguments& arguments);
void addPythonOption(CLI::App& command, std::string& python);
void addComponentOption(CLI::App& command, CaptureRequest& model);
void addModelOptions(CLI::App& command, CaptureRequest& model);
void addPlanOptions(CLI::App& command, Arguments& arguments);
void addDeviceOption(CLI::App& command, Arguments& arguments);
void addEngineOptions(CLI::App& command, Arguments& arguments);
void addRemoteOption(CLI::App& command, Arguments& arguments);
void addVerifyOption(CLI::App& command, Arguments& arguments);
void addOptimizerOptions(CLI::App& command, Arguments& arguments);
/// Those that `run` and `train` share.
void addMeasuringOptions(CLI::App& command, Arguments& arguments);
void addRunOptions(CLI::App& command, Arguments& arguments);
void addTrainOptions(CLI::App& command, Arguments& arguments);
void addSearchOptions(CLI::App& command, Arguments& arguments);
void addConvertOptions(CLI::App& command, Arguments& arguments);
void addAttachOptions(CLI::App& command, Attachment& attachment);

} // namespace halfwise
