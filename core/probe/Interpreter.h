#pragma once

#include "core/probe/Places.h"

namespace halfwise::probe {

/// What the probe asks of the Python interpreter in whose process it runs. Any thread may call it.
class Interpreter
{
public:
    virtual ~Interpreter() = default;

    /// Returns the innermost line of the program's own code that this thread is running.
    virtual Line currentLine() = 0;
    /// Calls `wait` while this thread does not hold the interpreter's lock.
    virtual void withoutLock(const std::function<void()>& wait) = 0;
};

} // namespace halfwise::probe
