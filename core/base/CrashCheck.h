#pragma once

#include <functional>

namespace halfwise {

/// Runs `work` in a forked child, and returns whether the child crashed or hung. This protects the program from a
/// library that trusts its input. The child has only the calling thread, so the caller must already hold each lock that
/// `work` takes. Exceptions in the child are ignored.
bool crashesInChildProcess(const std::function<void()>& work);

} // namespace halfwise
