#include "app/protocol/Requests.h"

namespace halfwise {

HALFWISE_JSON(EngineInput, ("model", model), ("plan", plan), ("has_source", hasSource, Defaulted))
HALFWISE_JSON(Greeting, ("halfwise_engine", version), ("host", host))

} // namespace halfwise
