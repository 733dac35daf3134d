#include "app/gui/widgets/plots/CountPlot.h"

#include "app/gui/widgets/Style.h"

namespace halfwise {

CountPlot::CountPlot(const ModelState& modelState, const RunState& run, Selection& selection, QWidget* parent)
    : ModulePlot(modelState, run, selection, tr("Values lost"), parent)
{
    setToolTip(tr("Values that each module made infinite or flushed to zero, over all batches"));
    yAxis->ticker()->setTickCount(3);
    xAxis->setTickLabels(false);
    setMinimumHeight(fontMetrics().height() * 4);
}

void CountPlot::plotMarks(const RunReport& /*report*/)
{
    constexpr double kFloor = 0.4; // below 1, so that a single value has a bar on the log axis
    constexpr double kWidth = 0.3;
    double most = 0;
    const auto addBars = [&](const QString& name, const QColor& color, std::uint64_t ModuleReport::*count,
                             double shift) {
        auto* bars = new QCPBars(xAxis, yAxis);
        bars->setName(name);
        bars->setPen(color);
        bars->setBrush(color);
        bars->setWidth(kWidth);
        bars->setBaseValue(kFloor);
        bars->addToLegend();
        for (std::size_t place = 0; place < marks().size(); ++place) {
            const auto values = static_cast<double>(marks()[place].*count);
            if (values > 0)
                bars->addData(static_cast<double>(place) + shift, values - kFloor);
            most = std::max(most, values);
        }
    };
    addBars(tr("overflow"), severityColor(Severity::Error), &ModuleReport::overflow, -kWidth / 2);
    addBars(tr("flushed to zero"), underflowColor(), &ModuleReport::underflow, kWidth / 2);
    yAxis->setRange(kFloor, std::max(most * 2, 20.0));
    if (most == 0)
        explainEmptiness(tr("No value overflowed or was flushed to zero."));
}

} // namespace halfwise
