#include "app/protocol/Requests.h"

namespace halfwise {

void to_json(OrderedJson& json, const Plan& value)
{
    json = value.toJson();
}

void from_json(const Json& json, Plan& value)
{
    value = Plan::fromJson(json, "The request");
}

HALFWISE_JSON(EngineInput, ("model", model), ("supplements", supplements), ("plan", plan))
HALFWISE_JSON(Greeting, ("halfwise_engine", version), ("host", host))
HALFWISE_JSON(VerifyAnswer, ("equal", verification.equal), ("retraced", verification.retraced),
              ("detail", verification.detail))

} // namespace halfwise
