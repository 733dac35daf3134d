#pragma once

#include "core/engine/Invocation.h"
#include "core/engine/Scanner.h"
#include "core/report/RunOptions.h"

namespace halfwise {

/// Where a run happens, and what takes its statistics there.
struct Workplace {
    at::Device device;
    Scanner::Factory scanner;
    std::string caveat;       ///< why a GPU's statistics are taken on the CPU, if they are
    std::uint64_t memory = 0; ///< what a GPU had free when the engine first used it, in bytes

    Imitation imitation(bool exact) const { return device.is_cpu() && !exact ? Imitation::Full : Imitation::None; }
};

/// `name` is "auto", "cpu", "cuda" or "cuda:N". A GPU's kernel is used only once it has agreed with the CPU.
Workplace chooseWorkplace(const std::string& name);

/// Does the work on that device with gradients off, and turns PyTorch's failures into Errors.
void workAt(const std::string& name, const std::function<void(const Workplace&)>& work);

} // namespace halfwise
