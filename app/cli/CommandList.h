#pragma once

// The commands, and the options that each takes.

#include "app/cli/Options.h"

namespace halfwise {

using Command = int (*)(const Arguments&);

/// Those of `halfwise` with no command.
void addWindowOptions(CLI::App& app, Arguments& arguments);
/// Parsing sets `chosen`.
void addCommands(CLI::App& app, Arguments& arguments, Command& chosen);

} // namespace halfwise
