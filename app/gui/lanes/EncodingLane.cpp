#include "app/gui/lanes/EncodingLane.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

namespace halfwise {

EncodingLane::EncodingLane(const ModelState& modelState, PlanState& plan, Selection& selection, std::string encoding,
                           QWidget* parent)
    : Lane(modelState, plan, selection, "stored " + qt(encoding), parent), m_encoding(std::move(encoding))
{
    setAcceptDrops(false);
    listRows();
}

std::vector<std::string> EncodingLane::encodingsOf(const ModuleTree& tree)
{
    std::map<std::string, double> bytesPerValue;
    for (const StoredTensor& tensor : tree.tensors()) {
        if (tensor.encoding && tensor.data.count() > 0)
            bytesPerValue.try_emplace(tensor.encoding->name, static_cast<double>(tensor.encoding->bytes) /
                                                                 static_cast<double>(tensor.data.count()));
    }
    std::vector<std::string> names;
    for (const auto& [name, bytes] : bytesPerValue)
        names.push_back(name);
    std::ranges::stable_sort(names, std::greater(), [&](const std::string& name) { return bytesPerValue.at(name); });
    return names;
}

Lane::Look EncodingLane::look() const
{
    const std::uint64_t bytes = plan().totals(ModuleTree::kRoot).bytesIn(m_encoding);
    return {.title = qt(m_encoding),
            .explanation = tr("The file stores these tensors quantised, so a plan never changes them."),
            .color = colorNamed(m_encoding),
            .total = qt(formatBytes(bytes)),
            .share = shareOf(bytes),
            .filter = "stored:" + qt(m_encoding),
            .isMovable = false};
}

void EncodingLane::collect(std::size_t index, std::vector<LaneModel::Row>& rows) const
{
    if (!plan().totals(index).quantisedBytes.contains(m_encoding))
        return;
    if (plan().storedAs({Item::Kind::Module, index}) == m_encoding) {
        rows.push_back({{Item::Kind::Module, index}, plan().totals(index).bytesIn(m_encoding)});
        return;
    }
    const Module& module = modelState().tree()->modules()[index];
    for (const std::size_t tensor : module.tensors) {
        if (const auto& encoding = modelState().tree()->tensors()[tensor].encoding;
            encoding && encoding->name == m_encoding)
            rows.push_back({{Item::Kind::Tensor, tensor}, encoding->bytes});
    }
    for (const std::size_t child : module.children)
        collect(child, rows);
}

} // namespace halfwise
