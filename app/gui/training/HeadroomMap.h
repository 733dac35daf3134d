#pragma once

#include "app/gui/state/Selection.h"
#include "app/gui/training/StepPlot.h"

namespace halfwise {

/// A heat map of the selected training run's headroom, with a column for each step and a row for each module that
/// computes, as deep as the module tree is open. A click chooses both.
class HeadroomMap : public StepPlot
{
    Q_OBJECT

public:
    HeadroomMap(const ModelState& modelState, TrainingRuns& training, Selection& selection, QWidget* parent = nullptr);

    Sheet sheet() const override;

private:
    void addSteps() override;
    void nameRows();
    std::vector<std::string> describe(int point) const override;
    /// Returns the module with the least headroom at this step among those of the rows at a height in the widget.
    std::optional<std::size_t> moduleAt(int step, int y) const;

    Selection& m_selection;
    std::vector<std::size_t> m_modules;  ///< The module of each row.
    std::vector<std::size_t> m_rows;     ///< By module, its row. Modules that compute nothing have one beyond the last.
    std::optional<std::size_t> m_marked; ///< The row within the selection that comes closest to its limit.
};

} // namespace halfwise
