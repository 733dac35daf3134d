#include "app/gui/training/PeakPlot.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"
#include "core/report/Sheets.h"

namespace halfwise {

PeakPlot::PeakPlot(const ModelState& modelState, TrainingRuns& training, const Selection& selection, QWidget* parent)
    : StepPlot(modelState, training, tr("Peak by step"), parent), m_selection(selection)
{
    setToolTip(tr("Each line is the peak of one module, against the limit of its dtype. The named ones come closest to "
                  "their limits. Select a module or a block to add its line."));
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
    m_modules = closestToLimit(ModuleTree::kRoot, kMostLines);
    if (m_modules.empty())
        return explainEmptiness(tr("No peak has been recorded."));
    std::vector<QPen> pens; // of the named modules
    for (const QColor& color : {underflowColor(), successColor(), severityColor(Severity::Warning)})
        pens.emplace_back(color, 1.6);
    pens.resize(std::min(pens.size(), m_modules.size()));
    const std::size_t selected = m_selection.module().value_or(ModuleTree::kRoot);
    for (const std::size_t module : closestToLimit(selected, 1)) {
        const auto place = static_cast<std::size_t>(std::ranges::find(m_modules, module) - m_modules.begin());
        if (place >= pens.size()) {
            std::erase(m_modules, module);
            m_modules.insert(m_modules.begin() + std::ssize(pens), module);
            pens.emplace_back(palette().color(QPalette::Text));
        }
        pens[std::min(place, pens.size() - 1)].setWidthF(2.6);
    }

    const Record::Ranges& ranges = m_training.ranges();
    // A module in a wider dtype would seem to have crossed the limit of the others.
    const auto crossesLimit = [&, limit = limitsOf(limitingDType(m_modules[0])).largest](std::size_t module) {
        return std::ranges::any_of(ranges.peaks, [&](const auto& peaks) { return peaks[module] > limit; });
    };
    m_modules.erase(std::remove_if(m_modules.begin() + std::ssize(pens), m_modules.end(), crossesLimit),
                    m_modules.end());
    QCPRange seen;
    seen.lower = Statistics::kInfinity; // the constructor would put the two in order
    std::set<DType> limits;
    for (std::size_t place = m_modules.size(); place-- > 0;) {
        const std::size_t module = m_modules[place];
        addPeaks(module, place < pens.size()
                             ? pens[place]
                             : QPen(tinted(palette().color(QPalette::Base), palette().color(QPalette::Text), 0.18)));
        for (const std::vector<double>& peaks : ranges.peaks) {
            if (peaks[module] > 0)
                seen.expand(peaks[module]);
        }
        if (place < pens.size())
            limits.insert(limitingDType(module));
    }
    // The limit of fp32 would flatten the curves of a run that is nowhere near it.
    double top = seen.upper > 0 ? seen.upper : 1;
    for (const DType dtype : limits)
        top = limitsOf(dtype).largest < seen.upper * 1e6 ? std::max(top, limitsOf(dtype).largest) : top;
    const double bottom = std::min(seen.lower, top / 4);
    yAxis->setRange(bottom / std::pow(top / bottom, 0.05), top * std::pow(top / bottom, 0.25));
    for (const DType dtype : limits) {
        if (limitsOf(dtype).largest <= top || dtype == limitingDType(m_modules[0]))
            addLimit(dtype);
    }

    QCPGraph* marks = addMarks(tr("overflow"), {QCPScatterStyle::ssCross, severityColor(Severity::Error), 6});
    for (std::size_t column = 0; column < ranges.steps.size(); ++column) {
        if (std::ranges::any_of(m_modules, [&](std::size_t module) { return ranges.headroom[column][module] == 0; }))
            marks->addData(static_cast<double>(ranges.steps[column].second), top);
    }
    if (marks->dataCount() > 0)
        marks->addToLegend();
    for (std::size_t place = 0; place < pens.size(); ++place)
        addName(m_modules[place], pens[place], static_cast<int>(pens.size() - place));
}

DType PeakPlot::limitingDType(std::size_t module) const
{
    const Record::Ranges& ranges = m_training.ranges();
    double limit = Statistics::kInfinity;
    for (std::size_t column = 0; column < ranges.steps.size(); ++column) {
        if (const double product = ranges.peaks[column][module] * ranges.headroom[column][module]; product > 0)
            limit = std::min(limit, product);
    }
    if (!std::isfinite(limit)) { // it has overflowed in every step
        const StepDetail* detail = m_training.detail();
        return detail ? detail->forward[module].dtypeOfLargest() : DType::Fp16;
    }
    return std::ranges::min(kPlanDTypes, {},
                            [&](DType dtype) { return std::abs(std::log(limitsOf(dtype).largest / limit)); });
}

void PeakPlot::addPeaks(std::size_t module, const QPen& pen)
{
    const Record::Ranges& ranges = m_training.ranges();
    QCPGraph* line = addGraph();
    line->setName(qt(m_modelState.nameOf({Item::Kind::Module, module})));
    line->setPen(pen);
    if (ranges.steps.size() == 1)
        line->setScatterStyle(QCPScatterStyle::ssDisc);
    for (std::size_t column = 0; column < ranges.steps.size(); ++column) {
        const double peak = ranges.peaks[column][module];
        const bool isPeak = peak > 0 && ranges.headroom[column][module] > 0; // what an overflow leaves finite is none
        line->addData(static_cast<double>(ranges.steps[column].second), isPeak ? peak : qQNaN());
    }
}

/// `line` counts from the bottom right corner, which rising curves leave free.
void PeakPlot::addName(std::size_t module, const QPen& pen, int line)
{
    const QFontMetrics metrics(legend->font());
    const QString name = qt(m_modelState.nameOf({Item::Kind::Module, module}));
    QCPItemText* label = addLabel(metrics.elidedText(name, Qt::ElideLeft, metrics.averageCharWidth() * 44) + " ━",
                                  pen.color(), Qt::AlignRight | Qt::AlignTop);
    QColor ground = palette().color(QPalette::Base);
    ground.setAlphaF(0.8F);
    label->setBrush(ground);
    label->setPadding({4, 0, 4, 0});
    label->setLayer("axes");
    auto* corner = new QCPItemTracer(this);
    corner->setStyle(QCPItemTracer::tsNone);
    corner->position->setType(QCPItemPosition::ptAxisRectRatio);
    corner->position->setCoords(1, 1);
    label->position->setParentAnchor(corner->position);
    label->position->setCoords(0, -line * metrics.height() - 2);
}

void PeakPlot::addLimit(DType dtype)
{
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
    const std::optional<std::size_t> column = columnAt(point);
    if (!column || m_modules.empty())
        return {toolTip().toStdString()};
    const Record::Ranges& ranges = m_training.ranges();
    const auto distance = [&](std::size_t module) { // from the pointer to the module's line
        const double peak = ranges.headroom[*column][module] == 0 ? limitsOf(limitingDType(module)).largest
                                                                  : ranges.peaks[*column][module];
        return peak > 0 ? std::abs(yAxis->coordToPixel(peak) - hoveredAt().y()) : HUGE_VAL;
    };
    return describeRange(point, std::ranges::min(m_modules, {}, distance));
}

} // namespace halfwise
