#pragma once

#include "app/jobs/engines/Engine.h"
#include "app/sources/RemoteModel.h"

#include <map>

namespace halfwise {

/// Answers the requests of a RemoteEngine that involve files or Python, by calling the engine on this machine.
class ModelService
{
public:
    explicit ModelService(Engine& engine) : m_engine(engine) {}

    /// Answers a client's request that involves files or Python. Returns nothing for any other type of request.
    std::optional<OrderedJson> answer(const Json& request, const Progress& progress, const PartListener& onPart);
    /// Returns the model that a client's request names, with the Python that holds it. Throws if its file has changed.
    Model modelIn(const Json& request) { return hold(modelInRequest(request)); }

private:
    /// Keeps the model's files in the cache for as long as the client is connected, and its Python until others come.
    Model hold(Model model);

    Engine& m_engine;
    std::map<std::string, CacheEntry::Pointer> m_held;
    /// The processes of the models that were used last: one for inference and one for training.
    std::map<bool, std::pair<std::filesystem::path, std::shared_ptr<PythonProcess>>> m_pythons;
};

} // namespace halfwise
