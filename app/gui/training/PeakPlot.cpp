#include "app/gui/training/PeakPlot.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"
#include "core/report/Sheets.h"

namespace halfwise {

PeakPlot::PeakPlot(const ModelState& modelState, TrainingRuns& training, const Selection& selection, QWidget* parent)
    : StepPlot(modelState, training, tr("Peaks"), parent), m_selection(selection)
{
    setToolTip(tr("The largest magnitude in each module of the selection. The strong line is the module that comes "
                  "closest to the limit of its dtype."));
    useLogScale();
    yAxis->setNumberFormat("gb");
    yAxis->ticker()->setTickCount(3);
    connect(&selection, &Selection::changed, this, &PeakPlot::rebuild);
}

Sheet PeakPlot::sheet() const
{
    return rangeSheet(m_training.ranges(), *m_modelState.tree());
}

void PeakPlot::addSteps()
{
    constexpr std::size_t kMostLines = 24;
    const std::vector<std::size_t> modules =
        closestToLimit(m_selection.module().value_or(ModuleTree::kRoot), kMostLines);
    m_closest = modules.empty() ? std::nullopt : std::optional(modules[0]);
    const QString name = m_closest ? qt(m_modelState.nameOf({Item::Kind::Module, *m_closest})) : QString();
    setTitle(
        m_closest
            ? tr("Peak of %1").arg(fontMetrics().elidedText(name, Qt::ElideLeft, fontMetrics().averageCharWidth() * 36))
            : tr("Peaks"));
    if (!m_closest)
        return explainEmptiness(tr("No peak has been recorded here."));

    const Record::Ranges& ranges = m_training.ranges();
    QCPRange seen;
    seen.lower = Statistics::kInfinity; // the constructor would put the two in order
    double limit = Statistics::kInfinity;
    std::vector<double> overflows;
    for (auto module = modules.rbegin(); module != modules.rend(); ++module) {
        const bool isClosest = *module == m_closest;
        QCPGraph* line = addGraph();
        line->setPen(isClosest ? QPen(m_training.current()->color, 2.2)
                               : QPen(tinted(palette().color(QPalette::Base), palette().color(QPalette::Text), 0.22)));
        if (ranges.steps.size() == 1)
            line->setScatterStyle(QCPScatterStyle::ssDisc);
        for (std::size_t column = 0; column < ranges.steps.size(); ++column) {
            const auto step = static_cast<double>(ranges.steps[column].second);
            const double peak = ranges.peaks[column][*module];
            const double headroom = ranges.headroom[column][*module];
            line->addData(step, peak > 0 && headroom > 0 ? peak : qQNaN()); // what an overflow leaves finite is no peak
            if (peak > 0)
                seen.expand(peak);
            if (isClosest && headroom == 0)
                overflows.push_back(step);
            if (isClosest && headroom > 0)
                limit = std::fmin(limit, peak * headroom);
        }
    }
    // The limit of fp32 would flatten the curves of a run that is nowhere near it.
    const bool showsLimit = limit < seen.upper * 1e6;
    const double top = showsLimit ? std::max(limit, seen.upper) : seen.upper > 0 ? seen.upper : 1;
    const double bottom = std::min(seen.lower, top / 4);
    yAxis->setRange(bottom / std::pow(top / bottom, 0.05), top * std::pow(top / bottom, 0.25));
    if (std::isfinite(limit))
        addLimit(limit);
    QCPGraph* marks = addMarks(tr("overflow"), {QCPScatterStyle::ssCross, severityColor(Severity::Error), 6});
    for (const double step : overflows)
        marks->addData(step, top);
    if (!overflows.empty())
        marks->addToLegend();
}

void PeakPlot::addLimit(double limit)
{
    const auto distance = [&](DType dtype) { return std::abs(std::log(limitsOf(dtype).largest / limit)); };
    const DType dtype = *std::ranges::min_element(kPlanDTypes, {}, distance);
    const double largest = limitsOf(dtype).largest;
    const bool isShown = largest < yAxis->range().upper;
    const QColor color = isShown ? severityColor(Severity::Error) : mutedText(palette());
    QCPItemText* label = addLabel(
        (isShown ? tr("%1 ends at %2") : tr("↑ %1 ends at %2")).arg(qt(dtypeName(dtype)), qt(formatNumber(largest, 5))),
        color, Qt::AlignLeft | (isShown ? Qt::AlignBottom : Qt::AlignTop));
    label->setClipToAxisRect(false);
    label->position->setTypeX(QCPItemPosition::ptAxisRectRatio);
    label->position->setCoords(0, std::min(largest, yAxis->range().upper));
    if (!isShown)
        return;
    auto* line = new QCPItemStraightLine(this);
    line->setPen(QPen(color, 1, Qt::DashLine));
    line->setAntialiased(false);
    line->point1->setCoords(0, largest);
    line->point2->setCoords(1, largest);
}

std::vector<std::string> PeakPlot::describe(int point) const
{
    return m_closest ? describeRange(point, *m_closest) : std::vector{toolTip().toStdString()};
}

} // namespace halfwise
