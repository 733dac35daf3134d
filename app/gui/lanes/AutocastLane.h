#pragma once

#include "app/gui/lanes/Lane.h"

namespace halfwise {

/// The lane of the modules that run under the plan's autocast, or of those that run with it off. It shows only while
/// the plan has autocast.
class AutocastLane : public Lane
{
    Q_OBJECT

public:
    AutocastLane(const ModelState& modelState, PlanState& plan, Selection& selection, bool isOn,
                 QWidget* parent = nullptr);

private:
    Look look() const override;
    void collect(std::size_t index, std::vector<LaneModel::Row>& rows) const override;
    std::optional<PlanState::Edit> editFor(const std::vector<Item>& items) const override;
    Preview previewOf(const Resolution& after) const override;
    /// Returns how many modules belong to this lane under a resolution.
    std::uint64_t countIn(const Resolution& resolution) const;

    bool m_isOn;
};

} // namespace halfwise
