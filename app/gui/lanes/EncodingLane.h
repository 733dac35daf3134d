#pragma once

#include "app/gui/lanes/Lane.h"

namespace halfwise {

/// The lane of the tensors that the open file stores in one quantised format. No plan changes those, so nothing is
/// dragged to it or from it.
class EncodingLane : public Lane
{
    Q_OBJECT

public:
    EncodingLane(const ModelState& modelState, PlanState& plan, Selection& selection, std::string encoding,
                 QWidget* parent = nullptr);

    /// Returns the names of a model's encodings, the one with the most bits for each value first.
    static std::vector<std::string> encodingsOf(const ModuleTree& tree);

private:
    Look look() const override;
    void collect(std::size_t index, std::vector<LaneModel::Row>& rows) const override;
    std::optional<PlanState::Edit> editFor(const std::vector<Item>& /*items*/) const override { return std::nullopt; }
    Preview previewOf(const Resolution& /*after*/) const override { return {}; }

    std::string m_encoding;
};

} // namespace halfwise
