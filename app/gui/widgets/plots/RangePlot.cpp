#include "app/gui/widgets/plots/RangePlot.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"
#include "core/report/Heat.h"

namespace halfwise {
namespace {

/// Boxes with no whiskers, which keep a pixel's width however many there are.
class RangeBars : public QCPStatisticalBox
{
public:
    RangeBars(QCPAxis* keys, QCPAxis* values) : QCPStatisticalBox(keys, values) { setPen(Qt::NoPen); }

protected:
    void draw(QCPPainter* painter) override
    {
        const double pitch = mKeyAxis->coordToPixel(1) - mKeyAxis->coordToPixel(0);
        const double width = std::max(pitch < 3 ? pitch : pitch * 0.62, 1.0);
        painter->setAntialiasing(false);
        const auto first = mDataContainer->findBegin(mKeyAxis->range().lower);
        const auto end = mDataContainer->findEnd(mKeyAxis->range().upper);
        for (auto box = first; box != end; ++box) {
            const QPointF top = coordsToPixels(box->key, box->maximum);
            painter->fillRect(
                QRectF(top.x() - width / 2, top.y(), width, mValueAxis->coordToPixel(box->minimum) - top.y()), mBrush);
        }
        for (auto box = first; box != end; ++box) {
            const QPointF middle = coordsToPixels(box->key, box->median);
            painter->fillRect(QRectF(middle.x() - width / 2, middle.y() - 1, width, 2), mMedianPen.color());
        }
    }
};

} // namespace

RangePlot::RangePlot(const ModelState& modelState, const RunState& run, Selection& selection, const QString& title,
                     QWidget* parent)
    : ModulePlot(modelState, run, selection, title, parent)
{
}

RangePlot::RangePlot(const ModelState& modelState, const RunState& run, Selection& selection, QWidget* parent)
    : ModulePlot(modelState, run, selection, tr("Activation range"), parent)
{
    setToolTip(
        tr("Each bar runs from the smallest magnitude but zero to the largest, with a dash at the RMS, in the colour "
           "of the dtype that holds those results. Beyond that dtype the ground is red. It is pale violet where values "
           "are subnormal, and darker where they "
           "vanish."));
    xAxis->setTickLabels(false); // the plot below names the columns of both
}

void RangePlot::plotColumns(const RunReport& report, const Columns& columns)
{
    const auto [lowest, end] = shownExponents(columns);
    yAxis->setRange(std::ldexp(1, lowest), std::ldexp(1, end));
    plotLimits(columns);
    plotValues(columns);
    plotMarks(report, columns);
}

void RangePlot::plotLimits(const Columns& columns)
{
    const QCPRange range = yAxis->range();
    const QCPRange beyond(range.lower / 10, range.upper * 10);
    const auto addSteps = [&](const std::function<double(const FloatLimits&)>& level) {
        QCPGraph* steps = addGraph();
        steps->setPen(Qt::NoPen);
        steps->setAntialiasedFill(false);
        steps->setLineStyle(QCPGraph::lsStepLeft);
        for (std::size_t column = 0; column <= columns.size() && !columns.empty(); ++column) {
            if (column > 0 && column < columns.size() &&
                columns[column]->dtypeOfLargest() == columns[column - 1]->dtypeOfLargest())
                continue;
            const FloatLimits limits = limitsOf(columns[std::min(column, columns.size() - 1)]->dtypeOfLargest());
            steps->addData(static_cast<double>(column) - 0.5, std::clamp(level(limits), beyond.lower, beyond.upper));
        }
        return steps;
    };
    const auto addZone = [&](QColor color, float opacity, double FloatLimits::*limit, double edge, double share = 1) {
        QCPGraph* zone = addSteps([&](const FloatLimits& limits) { return limits.*limit * share; });
        color.setAlphaF(opacity);
        zone->setBrush(color);
        zone->setChannelFillGraph(addSteps([&](const FloatLimits&) { return edge; }));
    };
    addZone(severityColor(Severity::Error), 0.13F, &FloatLimits::largest, beyond.upper);
    addZone(underflowColor(), 0.05F, &FloatLimits::smallestNormal, beyond.lower);
    addZone(underflowColor(), 0.13F, &FloatLimits::smallestSubnormal, beyond.lower, 0.5); // from there, values round up

    const auto addYardstick = [&](double level, const QString& text, const QColor& color, Qt::Alignment side) {
        auto* line = new QCPItemStraightLine(this);
        line->setLayer("grid");
        line->setPen(QPen(tinted(palette().color(QPalette::Base), color, 0.7), 1, Qt::DashLine));
        line->setAntialiased(false);
        line->point1->setCoords(0, level);
        line->point2->setCoords(1, level);
        QCPItemText* label = addLabel(text.arg(qt(formatNumber(level, 1))), color, Qt::AlignLeft | side);
        QColor ground = palette().color(QPalette::Base); // it may lie over bars
        ground.setAlphaF(0.75F);
        label->setBrush(ground);
        label->setLayer("axes");
        label->position->setTypeX(QCPItemPosition::ptAxisRectRatio);
        label->position->setCoords(0, level);
    };
    addYardstick(limitsOf(DType::Fp16).largest, tr("fp16 ends at %1"), severityColor(Severity::Error), Qt::AlignBottom);
    addYardstick(limitsOf(DType::Fp16).smallestSubnormal, tr("fp16 begins at %1"), underflowColor(), Qt::AlignTop);
}

void RangePlot::plotValues(const Columns& columns)
{
    // What a module keeps in a wider dtype lies behind its narrower results.
    for (auto wider = kPlanDTypes.rbegin(); wider != kPlanDTypes.rend(); ++wider) {
        const DType dtype = *wider;
        auto* bars = new RangeBars(xAxis, yAxis);
        bars->setName(qt(dtypeName(dtype)));
        bars->setBrush(tinted(palette().color(QPalette::Base), laneColor(dtype), 0.8));
        bars->setMedianPen(laneColor(dtype).darker(190));
        for (std::size_t column = 0; column < columns.size(); ++column) {
            const auto range = std::ranges::find(columns[column]->ranges, dtype, &DTypeRange::dtype);
            if (range == columns[column]->ranges.end())
                continue;
            // A module whose values are all alike still gets a bar that can be seen.
            const double low = std::max(std::min(range->absMin, range->absMax / 1.5), yAxis->range().lower);
            const double high = std::min(range->absMax, yAxis->range().upper);
            bars->addData(static_cast<double>(column), low, low, std::clamp(range->rms, low, std::max(low, high)), high,
                          high);
        }
        if (bars->dataCount() > 0)
            bars->addToLegend();
    }
    plotReference(columns);
}

/// A ring on every bar would hide the few that matter.
void RangePlot::plotReference(const Columns& columns)
{
    QCPGraph* rings = addMarks(tr("reference's largest"), {QCPScatterStyle::ssCircle, mutedText(palette()), 5});
    for (std::size_t column = 0; column < columns.size(); ++column) {
        const double expected = columns[column]->referenceAbsMax.value_or(0);
        if (expected > 0 && std::abs(expected - columns[column]->absMax.value_or(0)) > 0.1 * expected)
            rings->addData(static_cast<double>(column), expected);
    }
    if (rings->dataCount() > 0)
        rings->addToLegend();
}

void RangePlot::plotMarks(const RunReport& report, const Columns& columns)
{
    const QColor red = severityColor(Severity::Error);
    const QCPRange range = yAxis->range();
    const double top = range.upper / std::pow(range.upper / range.lower, 0.05);
    QCPGraph* overflows = addMarks(tr("overflow"), {QCPScatterStyle::ssTriangle, red, red, 10});
    QCPGraph* inherited = addMarks(tr("inf or NaN"), {QCPScatterStyle::ssCross, red, 6});
    const Finding* first = report.firstCause();

    for (std::size_t column = 0; column < columns.size(); ++column) {
        const ModuleReport& module = *columns[column];
        const auto x = static_cast<double>(column);
        if (module.overflow + module.infinities + module.nans > 0)
            (module.overflow > 0 ? overflows : inherited)->addData(x, top);
        if (first && first->module == module.path) {
            const bool onTheLeft = column > columns.size() / 2; // the side with more room
            QCPItemText* label = addLabel(qt(moduleLabel(module.path)), red,
                                          (onTheLeft ? Qt::AlignRight : Qt::AlignLeft) | Qt::AlignVCenter);
            QFont bold = label->font();
            bold.setBold(true);
            label->setFont(bold);
            label->setPadding({9, 0, 9, 0});
            if (!onTheLeft) // there it lies over the bars
                label->setBrush(palette().color(QPalette::Base));
            label->position->setCoords(
                x, onTheLeft ? top : top * top / range.upper / std::pow(range.upper / range.lower, 0.03));
        }
    }
    for (QCPGraph* marks : {overflows, inherited}) {
        if (marks->dataCount() > 0)
            marks->addToLegend();
    }
}

} // namespace halfwise
