#pragma once

#include "app/gui/lanes/Lane.h"

namespace halfwise {

/// The lane of the linear layers in one low-bit format. While it is empty, a button removes it.
class FormatLane : public Lane
{
    Q_OBJECT

public:
    FormatLane(const ModelState& modelState, PlanState& plan, Selection& selection, LowBitFormat format,
               QWidget* parent = nullptr);

private:
    Look look() const override;
    void collect(std::size_t index, std::vector<LaneModel::Row>& rows) const override;
    std::optional<PlanState::Edit> editFor(const std::vector<Item>& items) const override;
    Preview previewOf(const Resolution& after) const override { return previewOfBytes(m_format, after); }

    LowBitFormat m_format;
};

} // namespace halfwise
