#pragma once

#include "app/client/Runner.h"

namespace halfwise {

/// Does for a client on another machine what one on this machine does by itself: it finds and captures models, and
/// asks Python.
class ModelService
{
public:
    /// Parts of results go to the descriptor `output`.
    ModelService(int output, const EngineClient::Direct& engine)
        : m_output(output), m_engine(engine), m_runner(EngineClient(engine))
    {
    }

    /// Absent for a request that is not of this kind.
    std::optional<OrderedJson> answer(const Json& request, const Progress& progress);

private:
    OrderedJson open(const Json& request, const Progress& progress);
    /// Keeps the model's files in the cache for as long as the client is connected.
    void hold(const Model& model);
    OrderedJson verify(const Json& request, const Progress& progress);
    OrderedJson runAndSendOutputs(Json request, const Progress& progress);

    int m_output;
    EngineClient::Direct m_engine;
    Runner m_runner;
    std::map<std::string, CacheEntry::Pointer> m_held;
};

} // namespace halfwise
