#pragma once

// The commands, and the options that each takes.

#include "app/cli/Options.h"

namespace halfwise {

using Command = int (*)(const Arguments&);

/// Adds the options that `halfwise` takes with no command, when it opens the window.
void addWindowOptions(CLI::App& app, Arguments& arguments);
/// Adds every command with its options. Parsing the command line sets `chosen` to the command that it names.
void addCommands(CLI::App& app, Arguments& arguments, Command& chosen);

} // namespace halfwise
