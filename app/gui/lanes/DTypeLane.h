#pragma once

#include "app/gui/lanes/Lane.h"

namespace halfwise {

/// The lane of the modules and tensors in one dtype.
class DTypeLane : public Lane
{
    Q_OBJECT

public:
    DTypeLane(const ModelState& modelState, PlanState& plan, Selection& selection, const LaneStyle& style,
              QWidget* parent = nullptr);

private:
    Look look() const override;
    void collect(std::size_t index, std::vector<LaneModel::Row>& rows) const override;
    std::optional<PlanState::Edit> editFor(const std::vector<Item>& items) const override;
    Preview previewOf(const Resolution& after) const override;

    DType m_dtype;
    char m_key;
};

} // namespace halfwise
