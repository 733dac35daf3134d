#pragma once

#include "core/base/Error.h"

namespace halfwise {

/// Whether memory ran out or a GPU broke down. That is no fault of the operator, the plan or the model, so nothing
/// may repair it, or blame them.
bool isDeviceFailure(const std::exception& error);

/// The message for such a failure. Its kind makes the client start a fresh engine, which a GPU needs after a fault.
Error explainDeviceFailure(const std::exception& error);

/// The first line of any exception's message.
std::string causeOf(const std::exception& error);

} // namespace halfwise
