#include "app/gui/training/PeakPlot.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"
#include "core/report/Sheets.h"

#include <numeric>

namespace halfwise {

PeakPlot::PeakPlot(const ModelState& modelState, TrainingRuns& training, const Selection& selection, QWidget* parent)
    : StepPlot(modelState, training, tr("Peak by step"), parent), m_selection(selection)
{
    setToolTip(tr("Each line is the peak of one module, against the limit of its dtype. The named ones come closest to "
                  "their limits, or are what a fix holds. Select a module or a block to add its line."));
    useLogScale();
    yAxis->setNumberFormat("gb");
    yAxis->ticker()->setTickCount(3);
    connect(&selection, &Selection::changed, this, &PeakPlot::rebuild);
}

Sheet PeakPlot::sheet() const
{
    return rangeSheet(m_training.ranges(), *m_modelState.tree());
}

std::optional<std::size_t> PeakPlot::findCulprit(std::size_t closest) const
{
    const Record::Ranges& ranges = m_training.ranges();
    const auto peakOf = [&](std::size_t module) {
        return std::accumulate(ranges.peaks.begin(), ranges.peaks.end(), 0.0,
                               [&](double most, const auto& peaks) { return std::fmax(most, peaks[module]); });
    };
    if (std::ranges::any_of(ranges.headroom, [&](const auto& headroom) { return headroom[closest] == 0; }))
        return std::nullopt;
    for (auto run = m_training.all().rbegin(); run != m_training.all().rend(); ++run) {
        const Finding* fault = run->report.firstError();
        const std::optional<std::size_t> module = fault ? m_modelState.tree()->findModule(fault->module) : std::nullopt;
        if (module && peakOf(*module) > 0)
            return module;
    }
    // The record of a watched program is opened without the run that it mends.
    const double limit = limitsOf(limitingDType(closest)).largest;
    std::optional<std::size_t> largest;
    double most = peakOf(closest);
    for (std::size_t module = 0; module < ranges.peaks[0].size(); ++module) {
        if (const double peak = peakOf(module); peak > most && limitsOf(dtypeOfPeak(module)).largest > limit)
            std::tie(largest, most) = std::pair(module, peak);
    }
    return largest;
}

std::vector<QPen> PeakPlot::pensOfNamed(std::size_t count)
{
    const std::array colors{underflowColor(), successColor(),   severityColor(Severity::Warning),
                            QColor(0xC9569F), QColor(0x1F9EB5), palette().color(QPalette::Text)};
    const auto pathAt = [this](std::size_t place) { return m_modelState.tree()->modules()[m_modules[place]].path; };
    std::array<std::size_t, colors.size()> uses{}; // by all modules so far, and far more by those in this plot
    for (const auto& [path, color] : m_colors)
        ++uses.at(color);
    const std::size_t taken = m_colors.size() + 1;
    std::vector<std::size_t> newcomers;
    for (std::size_t place = 0; place < count; ++place) {
        if (const auto known = m_colors.find(pathAt(place)); known != m_colors.end() && uses.at(known->second) < taken)
            uses.at(known->second) = taken;
        else
            newcomers.push_back(place);
    }
    for (const std::size_t place : newcomers) {
        const auto leastUsed = std::ranges::min_element(uses);
        m_colors[pathAt(place)] = static_cast<std::size_t>(leastUsed - uses.begin());
        *leastUsed = taken;
    }
    std::vector<QPen> pens;
    for (std::size_t place = 0; place < count; ++place)
        pens.emplace_back(colors.at(m_colors.at(pathAt(place))), 1.6);
    return pens;
}

void PeakPlot::addSteps()
{
    constexpr std::size_t kMostLines = 24;
    constexpr std::size_t kMostNamed = 3;
    m_modules = closestToLimit(ModuleTree::kRoot, kMostLines);
    if (m_modules.empty())
        return explainEmptiness(tr("No peak has been recorded."));
    const DType narrowest = limitingDType(m_modules[0]);
    const auto moveTo = [this](std::size_t place, std::size_t module) {
        std::erase(m_modules, module);
        m_modules.insert(m_modules.begin() + static_cast<std::ptrdiff_t>(place), module);
    };
    if (const std::optional<std::size_t> culprit = findCulprit(m_modules[0]))
        moveTo(0, *culprit);
    std::size_t named = std::min(kMostNamed, m_modules.size());
    const std::size_t selected = m_selection.module().value_or(ModuleTree::kRoot);
    const std::vector<std::size_t> strong =
        m_modelState.tree()->isWithin(m_modules[0], selected) ? std::vector{m_modules[0]} : closestToLimit(selected, 1);
    const auto placeOf = [this](std::size_t module) {
        return static_cast<std::size_t>(std::ranges::find(m_modules, module) - m_modules.begin());
    };
    if (!strong.empty() && placeOf(strong[0]) >= named)
        moveTo(named++, strong[0]);
    std::vector<QPen> pens = pensOfNamed(named);
    if (!strong.empty())
        pens[placeOf(strong[0])].setWidthF(2.6);

    const Record::Ranges& ranges = m_training.ranges();
    // A module in a wider dtype would seem to have crossed the limit of the others.
    const auto crossesLimit = [&, limit = limitsOf(narrowest).largest](std::size_t module) {
        return std::ranges::any_of(ranges.peaks, [&](const auto& peaks) { return peaks[module] > limit; });
    };
    m_modules.erase(std::remove_if(m_modules.begin() + std::ssize(pens), m_modules.end(), crossesLimit),
                    m_modules.end());
    QCPRange seen;
    seen.lower = Statistics::kInfinity; // the constructor would put the two in order
    std::set<DType> limits{narrowest};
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
            limits.insert(dtypeOfPeak(module));
    }
    // The limit of fp32 would flatten the curves of a run that is nowhere near it.
    double top = seen.upper > 0 ? seen.upper : 1;
    for (const DType dtype : limits)
        top = limitsOf(dtype).largest < seen.upper * 1e6 ? std::max(top, limitsOf(dtype).largest) : top;
    const double bottom = std::min(seen.lower, top / 4);
    yAxis->setRange(bottom / std::pow(top / bottom, 0.05), top * std::pow(top / bottom, 0.25));
    for (const DType dtype : limits) {
        if (limitsOf(dtype).largest <= top || dtype == narrowest)
            addLimit(dtype);
    }

    QCPGraph* marks = addMarks(tr("overflow"), {QCPScatterStyle::ssCross, severityColor(Severity::Error), 11});
    for (std::size_t column = 0; column < ranges.steps.size(); ++column) {
        if (std::ranges::any_of(m_modules, [&](std::size_t module) { return ranges.headroom[column][module] == 0; }))
            marks->addData(static_cast<double>(ranges.steps[column].second), top);
    }
    if (marks->dataCount() > 0)
        marks->addToLegend();
    for (std::size_t place = 0; place < pens.size(); ++place)
        addName(m_modules[place], narrowest, pens[place], static_cast<int>(pens.size() - place));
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

DType PeakPlot::dtypeOfPeak(std::size_t module) const
{
    const StepDetail* detail = m_training.detail();
    if (!detail)
        return limitingDType(module);
    const DType own = detail->forward[module].dtype;
    const bool isWider = std::ranges::any_of(detail->forward, [&](const ModuleReport& other) {
        return other.order && limitsOf(own).largest > 2 * limitsOf(other.dtype).largest; // bf16 has fp32's range
    });
    return isWider ? own : limitingDType(module);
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
void PeakPlot::addName(std::size_t module, DType narrowest, const QPen& pen, int line)
{
    const QFontMetrics metrics(legend->font());
    const QString name = qt(m_modelState.nameOf({Item::Kind::Module, module}));
    const DType dtype = dtypeOfPeak(module);
    QCPItemText* label = addLabel(metrics.elidedText(name, Qt::ElideLeft, metrics.averageCharWidth() * 44) +
                                      (dtype == narrowest ? QString() : tr(" in %1").arg(qt(dtypeName(dtype)))) + " ━",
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
