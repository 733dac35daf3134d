#pragma once

#include "app/client/Capture.h"
#include "core/base/Escaping.h"

namespace halfwise {

/// The MODEL and the options that name the same model in a command that the user is to run.
std::string shellArguments(const Model& model);

} // namespace halfwise
