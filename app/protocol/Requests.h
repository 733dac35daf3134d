#pragma once

// The bodies of the requests to the engine. The options of each kind of work are declared in core/report.

#include "core/base/JsonFields.h"
#include "core/graph/LiveModel.h"
#include "core/report/RunReport.h"

namespace halfwise {

/// Returns a JSON request to the engine, with the given "type" and the JSON fields of all `parts` merged into it.
template <class... Parts>
OrderedJson makeRequest(std::string_view type, const Parts&... parts)
{
    OrderedJson json{{"type", type}};
    (json.update(OrderedJson(parts)), ...);
    return json;
}

/// The capture and the plan that a `run`, `check`, `train` or `search` request is about.
struct EngineInput {
    std::string model; ///< The absolute path of the capture.
    Plan plan;
    bool hasSource = false; ///< True if the engine can have the live model recorded.
};
HALFWISE_DECLARE_JSON(EngineInput);

/// A remote engine's answer to `hello`.
struct Greeting {
    std::string version;
    std::string host;
};
HALFWISE_DECLARE_JSON(Greeting);

} // namespace halfwise
