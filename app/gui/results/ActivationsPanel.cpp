#include "app/gui/results/ActivationsPanel.h"

#include "app/gui/widgets/StaleOverlay.h"
#include "app/gui/widgets/Style.h"
#include "app/gui/widgets/plots/CountPlot.h"
#include "app/gui/widgets/plots/LossPlot.h"
#include "app/gui/widgets/plots/RangePlot.h"

namespace halfwise {

ActivationsPanel::ActivationsPanel(WindowState& state, QWidget* parent) : QWidget(parent)
{
    auto* ranges = new RangePlot(state.model, state.run, state.selection);
    auto* counts = new CountPlot(state.model, state.run, state.selection);
    auto* losses = new LossPlot(state.model, state.run);
    ranges->setObjectName("ranges");
    counts->setObjectName("counts");
    QSplitter* alongModel = splitterOf(Qt::Vertical, {{ranges, 64}, {counts, 36}});
    QLabel* advice = mutedLabel(tr("A run shows each block's range against its dtype's limits, and the values lost."));
    advice->setMargin(12);
    QWidget* plots = layOutResults(*this, state.model, state.run, advice,
                                   splitterOf(Qt::Horizontal, {{alongModel, 74}, {losses, 26}}));

    const auto refresh = [=, &state] {
        const RunReport* figures = state.run.figures();
        advice->setVisible(!figures);
        plots->setVisible(figures);
        losses->setVisible(figures && figures->loss());
    };
    connect(&state.model, &ModelState::opened, this, refresh);
    connect(&state.run, &RunState::changed, this, refresh);
    refresh();
}

} // namespace halfwise
