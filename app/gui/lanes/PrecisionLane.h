#pragma once

#include "app/gui/lanes/Lane.h"

namespace halfwise {

/// The lane of the modules and tensors in one precision.
class PrecisionLane : public Lane
{
    Q_OBJECT

public:
    PrecisionLane(const ModelState& modelState, PlanState& plan, Selection& selection, const LaneStyle& style,
                  QWidget* parent = nullptr);

private:
    Look look() const override;
    void collect(std::size_t index, std::vector<LaneModel::Row>& rows) const override;
    std::optional<PlanState::Edit> editFor(const std::vector<Item>& items) const override;
    Preview previewOf(const Resolution& after) const override;

    Precision m_precision;
    char m_key;
};

} // namespace halfwise
