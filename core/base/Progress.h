#pragma once

#include "core/base/Error.h"

#include <functional>
#include <stop_token>
#include <string>

namespace halfwise {

/// Lets a long task report its progress to its caller, and lets the caller cancel the task.
struct Progress {
    /// Receives each progress report, on the task's thread. A negative fraction means that the amount of work is
    /// unknown.
    std::function<void(double fraction, const std::string& stage)> listener;
    std::stop_token stop;

    void throwIfCancelled() const
    {
        if (stop.stop_requested())
            throw cancellation();
    }

    void report(double fraction, const std::string& stage) const
    {
        throwIfCancelled();
        if (listener)
            listener(fraction, stage);
    }

    /// Returns a progress for a part of the task, whose stages begin with its name. It must not outlive this one.
    Progress prefixed(const std::string& name) const
    {
        const auto named = [this, name](double fraction, const std::string& stage) {
            if (listener) // `report` would throw on a cancellation, before the engine has heard of it
                listener(fraction, name + ": " + stage);
        };
        return {named, stop};
    }
};

} // namespace halfwise
