#include "app/gui/widgets/plots/RangePlot.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"
#include "core/report/Heat.h"
#include "core/report/findings/PlacedCause.h"

namespace halfwise {
namespace {

/// Boxes with no whiskers, which keep a pixel's width however many there are. The quartiles hold a box's left and right
/// edge, as shares of the room that a mark has for its bars. A median of 0 is not drawn.
class RangeBars : public QCPStatisticalBox
{
public:
    RangeBars(QCPAxis* keys, QCPAxis* values) : QCPStatisticalBox(keys, values) { setPen(Qt::NoPen); }

protected:
    void draw(QCPPainter* painter) override
    {
        constexpr double kWidest = 40;
        const double pitch = mKeyAxis->coordToPixel(1) - mKeyAxis->coordToPixel(0);
        const double room = std::min(pitch < 3 ? pitch : pitch * 0.62, kWidest);
        painter->setAntialiasing(false);
        const auto end = mDataContainer->findEnd(mKeyAxis->range().upper);
        for (auto box = mDataContainer->findBegin(mKeyAxis->range().lower); box != end; ++box) {
            const QPointF top = coordsToPixels(box->key, box->maximum);
            const double left = top.x() + room * (box->lowerQuartile - 0.5);
            const double width = std::max(room * (box->upperQuartile - box->lowerQuartile), 1.0);
            painter->fillRect(QRectF(left, top.y(), width, mValueAxis->coordToPixel(box->minimum) - top.y()), mBrush);
            if (box->median > 0)
                painter->fillRect(QRectF(left, mValueAxis->coordToPixel(box->median) - 1, width, 2),
                                  mMedianPen.color());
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
    setToolTip(tr(
        "Each bar runs from the smallest non-zero magnitude to the peak, in the colour of the dtype that holds those "
        "results. A single module's has a dash at the RMS. A thin line is what modules keep in a wider dtype than "
        "their own. The background is red where values overflow, pale violet where they are subnormal, "
        "and darker where they flush to zero."));
}

void RangePlot::plotMarks(const RunReport& report)
{
    std::vector<const ModuleReport*> modules; // the scale stays when a mark is opened
    for (const ModuleReport& module : report.modules)
        modules.push_back(&module);
    const auto [lowest, end] = shownExponents(modules);
    yAxis->setRange(std::ldexp(1, lowest), std::ldexp(1, end));
    plotLimits();
    plotValues();
    plotOverflows(report);
}

void RangePlot::plotLimits()
{
    const Marks& columns = marks();
    const QCPRange range = yAxis->range();
    const QCPRange beyond(range.lower / 10, range.upper * 10);
    const auto addSteps = [&](const std::function<double(const FloatLimits&)>& level) {
        QCPGraph* steps = addGraph();
        steps->setPen(Qt::NoPen);
        steps->setAntialiasedFill(false);
        steps->setLineStyle(QCPGraph::lsStepLeft);
        for (std::size_t column = 0; column <= columns.size() && !columns.empty(); ++column) {
            if (column > 0 && column < columns.size() &&
                columns[column].dtypeOfPeak() == columns[column - 1].dtypeOfPeak())
                continue;
            const FloatLimits limits = limitsOf(columns[std::min(column, columns.size() - 1)].dtypeOfPeak());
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

    const auto addFp16Limit = [&](double level, const QString& text, const QColor& color, Qt::Alignment side) {
        auto* line = new QCPItemStraightLine(this);
        line->setLayer("grid");
        line->setPen(QPen(tinted(palette().color(QPalette::Base), color, 0.7), 1, Qt::DashLine));
        line->setAntialiased(false);
        line->point1->setCoords(0, level);
        line->point2->setCoords(1, level);
        QCPItemText* label = addLabel(text.arg(qt(formatNumber(level, 1))), color, Qt::AlignHCenter | side);
        QColor ground = palette().color(QPalette::Base); // it may lie over bars
        ground.setAlphaF(0.75F);
        label->setBrush(ground);
        label->setLayer("axes");
        label->position->setTypeX(QCPItemPosition::ptAxisRectRatio);
        label->position->setCoords(0.75, level);
    };
    addFp16Limit(limitsOf(DType::Fp16).largest, tr("fp16 ends at %1"), severityColor(Severity::Error), Qt::AlignBottom);
    addFp16Limit(limitsOf(DType::Fp16).smallestSubnormal, tr("fp16 begins at %1"), underflowColor(), Qt::AlignTop);
}

void RangePlot::plotValues()
{
    const auto addBars = [&](DType dtype, bool isWider) {
        constexpr double kThin = 0.04;
        auto* bars = new RangeBars(xAxis, yAxis);
        bars->setName(isWider ? tr("%1 inside a module").arg(qt(dtypeName(dtype))) : qt(dtypeName(dtype)));
        bars->setBrush(tinted(palette().color(QPalette::Base), laneColor(dtype), isWider ? 0.55 : 0.85));
        bars->setMedianPen(laneColor(dtype).darker(190));
        for (std::size_t place = 0; place < marks().size(); ++place) {
            const std::vector<DTypeRange>& ranges = isWider ? marks()[place].widerRanges : marks()[place].ranges;
            const auto range = std::ranges::find(ranges, dtype, &DTypeRange::dtype);
            if (range == ranges.end())
                continue;
            // A module whose values are all alike still gets a bar that can be seen.
            const double low = std::max(std::min(range->absMin, range->absMax / 1.5), yAxis->range().lower);
            const double high = std::min(range->absMax, yAxis->range().upper);
            const double share = 1 / static_cast<double>(ranges.size()); // a mark's dtypes stand side by side
            const double left = share * static_cast<double>(std::ranges::count_if(
                                            ranges, [&](const DTypeRange& other) { return other.dtype < dtype; }));
            bars->addData(static_cast<double>(place), low, isWider ? 0.5 - kThin : left,
                          isWider || range->rms <= 0 ? 0 : std::clamp(range->rms, low, std::max(low, high)),
                          isWider ? 0.5 + kThin : left + share, high);
        }
        return bars;
    };
    std::vector<RangeBars*> series;
    for (const bool isWider : {true, false}) { // the thin lines lie behind the bars, and follow them in the legend
        for (const DType dtype : kPlanDTypes)
            series.push_back(addBars(dtype, isWider));
    }
    std::rotate(series.begin(), series.begin() + kPlanDTypes.size(), series.end());
    for (RangeBars* bars : series) {
        if (bars->dataCount() > 0)
            bars->addToLegend();
    }
    plotReference();
}

/// Rings only those peaks of the reference that differ from the plan's, so that they stand out.
void RangePlot::plotReference()
{
    QCPGraph* rings = addMarks(tr("reference's peak"), {QCPScatterStyle::ssCircle, mutedText(palette()), 6});
    for (std::size_t place = 0; place < marks().size(); ++place) {
        if (const std::optional<double> expected = marks()[place].differentReferencePeak())
            rings->addData(static_cast<double>(place), *expected);
    }
    if (rings->dataCount() > 0)
        rings->addToLegend();
}

void RangePlot::plotOverflows(const RunReport& report)
{
    const QColor red = severityColor(Severity::Error);
    const QCPRange range = yAxis->range();
    const double top = range.upper / std::pow(range.upper / range.lower, 0.05);
    QCPGraph* overflows = addMarks(tr("overflow"), {QCPScatterStyle::ssTriangle, red, red, 10});
    QCPGraph* inherited = addMarks(tr("inf or NaN"), {QCPScatterStyle::ssCross, red, 6});
    QCPGraph* harmless = addMarks(tr("harmless inf"), {QCPScatterStyle::ssDiamond, mutedText(palette()), 6});
    for (std::size_t place = 0; place < marks().size(); ++place) {
        const ModuleSummary& mark = marks()[place];
        const bool isFault = mark.infinities + mark.nans > mark.harmlessInfinities;
        if (mark.overflow + mark.infinities + mark.nans > 0)
            (mark.overflow > 0 ? overflows : isFault ? inherited : harmless)->addData(static_cast<double>(place), top);
    }
    for (QCPGraph* signs : {overflows, inherited, harmless}) {
        if (signs->dataCount() > 0)
            signs->addToLegend();
    }

    const Finding* first = placedCauseOf(report);
    const std::optional<std::size_t> place = first ? placeOf(first->module) : std::nullopt;
    if (!place)
        return;
    const bool onTheLeft = *place > marks().size() / 2; // the side with more room
    const QString name = qt(moduleLabel(first->module));
    QCPItemText* label = addLabel(onTheLeft ? name + " ↑" : "↑ " + name, red,
                                  (onTheLeft ? Qt::AlignRight : Qt::AlignLeft) | Qt::AlignTop);
    QFont bold = label->font();
    bold.setBold(true);
    label->setFont(bold);
    label->setPadding({2, 0, 2, 0});
    label->setBrush(palette().color(QPalette::Base)); // it may lie over bars
    label->setLayer("legend");
    placeLabel(*label, {static_cast<double>(*place), top}, {onTheLeft ? 7.0 : -7.0, 6});
}

} // namespace halfwise
