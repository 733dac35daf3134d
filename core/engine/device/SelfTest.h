#pragma once

#include "core/engine/device/Scanner.h"

namespace halfwise {

/// Has a scanner measure seeded, awkward values on `device`: every dtype and pair of dtypes, in misaligned, strided and
/// broadcast views. Empty if it agrees with the definitions on the CPU, and otherwise a clause on what went wrong.
/// A failure of the device itself says nothing about the scanner, and is thrown.
std::string selfTest(const Scanner::Factory& factory, at::Device device);

} // namespace halfwise
