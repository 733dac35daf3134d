#include "app/protocol/Requests.h"

namespace halfwise {

HALFWISE_JSON_AS(Plan, value.toJson(), Plan::fromJson(json, "The request"))
HALFWISE_JSON(EngineInput, ("model", model), ("supplements", supplements), ("plan", plan))
HALFWISE_JSON(Greeting, ("halfwise_engine", version), ("host", host))
HALFWISE_JSON(Verification, ("equal", equal), ("retraced", retraced), ("detail", detail))

} // namespace halfwise
