#pragma once

#include <functional>

namespace halfwise {

/// Does the work in a copy of this process, and tells whether that crashed or never ended. For a library that trusts
/// its input too far. The copy has this thread alone, so the caller must hold each lock that the work takes. Its
/// exceptions are dropped.
bool crashesInChildProcess(const std::function<void()>& work);

} // namespace halfwise
