#pragma once

#include "app/jobs/Engine.h"

#include <map>

namespace halfwise {

/// Answers the requests of a RemoteEngine that involve files or Python, by calling the engine on this machine.
class ModelService
{
public:
    explicit ModelService(Engine& engine) : m_engine(engine) {}

    /// Answers a client's request that involves files or Python. Returns nothing for any other type of request.
    std::optional<OrderedJson> answer(const Json& request, const Progress& progress);

private:
    /// Keeps the model's files in the cache for as long as the client is connected.
    Model hold(Model model);

    Engine& m_engine;
    std::map<std::string, CacheEntry::Pointer> m_held;
};

} // namespace halfwise
