#include "core/report/findings/Verification.h"

#include "core/base/JsonFields.h"

#include <fmt/core.h>

namespace halfwise {

HALFWISE_JSON(Verification, ("equal", equal), ("recorded", isRecorded), ("detail", detail), ("pending", isPending))

std::string Verification::sentence() const
{
    if (equal.value_or(false))
        return "Verified: the live model gives the same bits under this plan.";
    if (equal)
        return fmt::format("Predicted, and PyTorch disagrees: {}.", detail);
    if (isPending)
        return "Predicted from the traces in each dtype, until the live model has run under this plan.";
    return detail.empty() ? "Predicted from the traces, and not verified against the live model."
                          : fmt::format("Predicted. It cannot be verified, since {}.", detail);
}

} // namespace halfwise
