#pragma once

#include "app/client/Capture.h"

namespace halfwise {

/// For a command that the user is to run: quoted if a shell would not take it as it is.
std::string shellWord(const std::string& text);
/// The MODEL and the options that name the same model in such a command.
std::string shellArguments(const Model& model);

} // namespace halfwise
