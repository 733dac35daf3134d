#include "core/watch/ProgramModels.h"

#include "core/report/record/RecordedModel.h"

namespace halfwise {

std::vector<std::size_t> ProgramModels::add(const Json& outline)
{
    for (const Json& module : outline.at("modules")) {
        // The root may be no more than the parent of another model so far.
        if (const auto known = m_shared->findModule(module.at("path"));
            !known || m_shared->modules()[*known].type.empty())
            m_outline["modules"].push_back(module);
    }
    for (const Json& tensor : outline.at("tensors")) {
        if (!m_shared->findTensor(tensor.at("name")))
            m_outline["tensors"].push_back(tensor);
    }
    for (const Json& input : outline.value("inputs", Json::array())) {
        if (std::ranges::count(m_outline["inputs"], input) == 0)
            m_outline["inputs"].push_back(input);
    }
    m_shared = treeFromOutline(m_outline, {.folder = "the program"});
    m_current.emplace(*m_shared);

    std::vector<std::size_t> indices;
    for (const Json& module : outline.at("modules"))
        indices.push_back(m_shared->findModule(module.at("path")).value());
    return indices;
}

} // namespace halfwise
