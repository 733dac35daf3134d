#pragma once

#include "core/engine/device/Scanner.h"

namespace halfwise {

/// Tests a scanner on seeded edge cases on `device`: every dtype and pair of dtypes, in misaligned, strided and
/// broadcast views. Returns an empty string if it agrees with the CPU's plain code, and otherwise a clause on what
/// differs. A failure of the device itself is thrown.
std::string selfTest(const Scanner::Factory& factory, at::Device device);

} // namespace halfwise
