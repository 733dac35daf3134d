#include "app/gui/search/TradeOffPlot.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

namespace halfwise {
namespace {

class SizeTicker : public QCPAxisTicker
{
protected:
    QString getTickLabel(double tick, const QLocale& /*locale*/, QChar /*format*/, int /*precision*/) override
    {
        return qt(formatBytes(static_cast<std::uint64_t>(std::max(tick, 0.0))));
    }
};

} // namespace

TradeOffPlot::TradeOffPlot(const ModelState& modelState, const PlanState& plan, const SearchState& search,
                           QWidget* parent)
    : Plot(modelState, tr("Error against size"), parent), m_search(search)
{
    setObjectName("tradeOff");
    setToolTip(tr("Each point is a plan. Click one to use it, or press Left and Right."));
    useLogScale();
    legend->setIconSize(14, 14);
    xAxis->setTicker(QSharedPointer<SizeTicker>::create());
    connect(&search, &SearchState::changed, this, &TradeOffPlot::rebuild);
    connect(&plan, &PlanState::changed, this, &TradeOffPlot::rebuild);
    rebuild();
}

void TradeOffPlot::fitRanges(const SearchGoal& goal, const TradeOff& tradeOff)
{
    const std::vector<const Candidate*> candidates = m_search.candidates();
    std::vector<double> values;
    if (goal.tolerance)
        values.push_back(*goal.tolerance);
    const auto first = static_cast<double>(goal.maxBytes.value_or(candidates[0]->bytes));
    m_sizes = {first, first};
    for (std::size_t index = 0; index < candidates.size(); ++index) {
        if (const std::optional<double> value = tradeOff.values[index]) {
            values.push_back(*value);
            m_points[index] = {static_cast<double>(candidates[index]->bytes), std::isnan(*value) ? HUGE_VAL : *value};
            m_sizes.expand(m_points[index].x());
        }
    }
    const double margin = std::max({m_sizes.size() * 0.1, goal.budget ? first * 0.01 : 0, 1.0});
    m_sizes = {m_sizes.lower - margin * 1.5, m_sizes.upper + margin}; // names stand to the left of their points

    std::erase_if(values,
                  [&](double value) { return (value <= 0 && tradeOff.isLogarithmic) || !std::isfinite(value); });
    const auto [least, most] =
        values.empty() ? std::pair(1e-3, 1e-2) : std::pair(std::ranges::min(values), std::ranges::max(values));
    QCPRange inner;
    if (tradeOff.isLogarithmic) {
        const double room = std::max(std::pow(most / least, 0.2), goal.budget ? 1.5 : 3.5);
        useLogScale(tradeOff.quantity == TradeOff().quantity);
        yAxis->setRange(least / room, most * room);
        const double inset = std::pow(yAxis->range().upper / yAxis->range().lower, 0.06);
        inner = {yAxis->range().lower * inset, yAxis->range().upper / inset};
    } else {
        const double room = std::max({(most - least) * 0.3, std::abs(most) * 0.01, 1e-9});
        yAxis->setScaleType(QCPAxis::stLinear);
        yAxis->setTicker(QSharedPointer<QCPAxisTicker>::create());
        yAxis->setRange(least - room, most + room);
        inner = {least - room * 0.7, most + room * 0.7};
    }
    for (auto& [index, point] : m_points)
        point.setY(std::clamp(point.y(), inner.lower, inner.upper));
}

void TradeOffPlot::plotGoal(const SearchGoal& goal)
{
    const auto addLine = [&](QPointF from, QPointF to, const QString& text) {
        auto* line = new QCPItemStraightLine(this);
        line->setLayer("grid");
        line->setPen(QPen(mutedText(palette()), 1, Qt::DashLine));
        line->setAntialiased(false);
        line->point1->setCoords(from);
        line->point2->setCoords(to);
        const Qt::Alignment side = from.x() > m_sizes.center() ? Qt::AlignRight : Qt::AlignLeft;
        return addLabel(text, mutedText(palette()),
                        from.y() == to.y() ? Qt::AlignRight | Qt::AlignBottom : side | Qt::AlignTop)
            ->position;
    };
    if (const double error = goal.tolerance.value_or(0); error > 0) {
        QCPItemPosition* label =
            addLine({m_sizes.lower, error}, {m_sizes.upper, error}, tr("tolerance %1").arg(qt(errorText(error))));
        label->setTypeX(QCPItemPosition::ptAxisRectRatio);
        label->setCoords(1, error);
    }
    if (goal.maxBytes) {
        const auto size = static_cast<double>(*goal.maxBytes);
        addLine({size, yAxis->range().lower}, {size, yAxis->range().upper},
                tr("at most %1").arg(qt(formatBytes(*goal.maxBytes))))
            ->setCoords(size, yAxis->range().upper);
    }
}

int TradeOffPlot::addContent()
{
    m_points.clear();
    const SearchReport* report = m_search.report();
    const TradeOff tradeOff = report ? TradeOff::of(*report) : TradeOff();
    const QString quantity = qt(tradeOff.quantity);
    setTitle(tr("%1 against size").arg(quantity.left(1).toUpper() + quantity.mid(1)));
    xAxis->setVisible(std::ranges::any_of(tradeOff.values, [](const auto& value) { return value.has_value(); }));
    if (!report || !xAxis->visible()) {
        explainEmptiness(
            report && report->best ? tr("No plan was run, since none fits.")
            : report
                ? tr("The plans appear here as they are run.")
                : tr("A search finds the smallest plan whose error stays within a tolerance, in 30 passes at most,\n"
                     "or the low-bit formats that do the least harm within a budget.\n"
                     "To keep a module as it is, pin it in the tree first."));
        return 0;
    }
    fitRanges(report->options.goal, tradeOff);
    plotGoal(report->options.goal);
    plotFrontier(*report);
    plotTried(*report, tradeOff);

    const QPen ring(palette().color(QPalette::Highlight), 2);
    const std::vector<const Candidate*> candidates = m_search.candidates();
    const auto inUse = m_points.find(
        static_cast<std::size_t>(std::ranges::find(candidates, m_search.candidateInUse()) - candidates.begin()));
    if (inUse != m_points.end()) {
        addMarks({}, {QCPScatterStyle::ssCircle, ring, Qt::NoBrush, 17})->addData(inUse->second.x(), inUse->second.y());
        // Its own ring is too large for the legend.
        addMarks(tr("in use"), {QCPScatterStyle::ssCircle, ring, Qt::NoBrush, 10})->addToLegend();
    }
    return static_cast<int>(m_points.size());
}

void TradeOffPlot::plotFrontier(const SearchReport& report)
{
    const auto first = m_points.lower_bound(report.tried.size());
    if (first == m_points.end())
        return;
    const QColor color = underflowColor();
    QCPGraph* curve = addMarks(tr("estimated"), {QCPScatterStyle::ssCircle, color, palette().color(QPalette::Base), 6});
    curve->setLayer("grid"); // beneath the names of points
    curve->setLineStyle(QCPGraph::lsLine);
    curve->setPen(QPen(color, 1, Qt::DashLine));
    for (auto point = first; point != m_points.end(); ++point)
        curve->addData(point->second.x(), point->second.y());
    curve->addToLegend();
}

void TradeOffPlot::plotTried(const SearchReport& report, const TradeOff& tradeOff)
{
    const QColor text = palette().color(QPalette::Text);
    QCPGraph* failed = addMarks(tr("missed"), {QCPScatterStyle::ssCircle, mutedText(palette()), 7});
    QCPGraph* passed =
        addMarks(report.options.goal.budget ? tr("run") : tr("passed"), {QCPScatterStyle::ssDisc, text, 7});
    QCPGraph* nonFinite = addMarks(tr("inf or NaN"), {QCPScatterStyle::ssCross, severityColor(Severity::Error), 8});
    QCPGraph* best = addMarks(tr("best"), {QCPScatterStyle::ssDiamond, text,
                                           report.met ? successColor() : severityColor(Severity::Warning), 13});
    const auto square = [](const QColor& color) { return QCPScatterStyle(QCPScatterStyle::ssSquare, color, color, 9); };
    std::optional<QColor> plainColor; // for the legend: that of all squares, or grey if they differ
    std::multimap<double, std::pair<QString, QPointF>> names; // from left to right
    for (const auto& [index, point] : m_points) {
        if (index >= report.tried.size())
            break;
        const Candidate& candidate = report.tried[index];
        const double value = tradeOff.values[index].value_or(0);
        QCPGraph* marks = !std::isfinite(value) ? nonFinite : report.passesGoal(candidate) ? passed : failed;
        if (const std::optional<Precision> plain = candidate.plain) {
            if (std::isfinite(value) && index != report.best) {
                marks = addMarks({}, square(laneColor(*plain)));
                plainColor = plainColor.value_or(laneColor(*plain)) == laneColor(*plain) ? laneColor(*plain)
                                                                                         : mutedText(palette());
            }
            names.insert(
                {point.x(),
                 {qt(plain->name()) + (value == 0 && tradeOff.isLogarithmic ? tr(", no error") : QString()), point}});
        }
        (index == report.best ? best : marks)->addData(point.x(), point.y());
    }
    std::vector<QPointF> named;
    for (const auto& [size, name] : names)
        namePoint(name.first, name.second, named);
    for (QCPGraph* marks : {best, passed, failed, nonFinite}) {
        if (marks->dataCount() > 0)
            marks->addToLegend();
    }
    if (plainColor)
        addMarks(report.options.goal.budget ? tr("one format") : tr("one dtype"), square(*plainColor))->addToLegend();
}

void TradeOffPlot::namePoint(const QString& name, QPointF point, std::vector<QPointF>& named)
{
    const QPointF place(point.x() / m_sizes.size(), yAxis->coordToPixel(point.y()));
    if (std::ranges::any_of(named, [&](QPointF other) {
            return std::abs(other.x() - place.x()) < 0.2 &&
                   std::abs(other.y() - place.y()) < fontMetrics().height() * 0.8;
        }))
        return;
    named.push_back(place);
    constexpr int kShortName = 6; // as many letters as always fit the margin
    const bool isAtLeftEdge = point.x() < m_sizes.lower + m_sizes.size() / 4 && name.size() > kShortName;
    // The curve of estimates falls, and a plain plan lies above it, so the curve leaves the right side free.
    const bool hasCurve = m_points.rbegin()->first >= m_search.report()->tried.size();
    const bool isOnTheRight = isAtLeftEdge || (hasCurve && point.x() < m_sizes.upper - m_sizes.size() / 4);
    QCPItemText* label = addLabel(name, palette().color(QPalette::Text),
                                  (isOnTheRight ? Qt::AlignLeft : Qt::AlignRight) | Qt::AlignVCenter);
    label->setPadding({2, 0, 2, 0});
    label->setBrush(palette().color(QPalette::Base));
    label->setLayer("grid"); // over the lines, and beneath the points
    placeLabel(*label, point, {isOnTheRight ? 10.0 : -10.0, 0});
}

QPoint TradeOffPlot::placeOf(std::size_t candidate) const
{
    const QPointF point = m_points.at(candidate);
    return QPointF(xAxis->coordToPixel(point.x()), yAxis->coordToPixel(point.y())).toPoint();
}

std::optional<int> TradeOffPlot::pointAt(const QPoint& position) const
{
    constexpr double kReach = 12;
    constexpr double kInFront = 4; // the best one is drawn larger, and over its neighbours
    std::optional<int> nearest;
    double least = kReach;
    for (const auto& [index, point] : m_points) {
        const double distance =
            QLineF(placeOf(index), position).length() - (index == m_search.report()->best ? kInFront : 0);
        if (distance < least) {
            least = distance;
            nearest = static_cast<int>(index);
        }
    }
    return nearest;
}

/// Uses the next plan by size.
void TradeOffPlot::step(int direction)
{
    const std::vector<const Candidate*> candidates = m_search.candidates();
    const auto at = [&](std::size_t index) { return candidates.at(index); };
    std::vector<std::size_t> order;
    for (const auto& [index, point] : m_points) {
        const std::vector<Rule>& rules = at(index)->rules;
        if (std::ranges::none_of(order, [&](std::size_t other) { return at(other)->rules == rules; }))
            order.push_back(index);
    }
    std::ranges::stable_sort(order, {}, [&](std::size_t index) { return at(index)->bytes; });
    const auto inUse = std::ranges::find(order, m_search.candidateInUse(), at);
    const std::ptrdiff_t next = inUse == order.end() ? 0 : inUse - order.begin() + direction;
    if (next >= 0 && next < std::ssize(order))
        emit pointClicked(static_cast<int>(order[static_cast<std::size_t>(next)]));
}

Sheet TradeOffPlot::sheet() const
{
    const TradeOff tradeOff = m_search.report() ? TradeOff::of(*m_search.report()) : TradeOff();
    Sheet table{{{"plan", "bytes", lowerCase(tradeOff.quantity), "rules"}}};
    for (std::size_t index = 0; const Candidate* candidate : m_search.candidates())
        table.rows.push_back({candidate->label() + (candidate->batches.empty() ? ", estimated" : ""), candidate->bytes,
                              tradeOff.values[index++], asOptions(candidate->rules)});
    return table;
}

std::vector<std::string> TradeOffPlot::describe(int point) const
{
    const Candidate& candidate = *m_search.candidates().at(static_cast<std::size_t>(point));
    std::vector<std::string> lines = linesAbout(*m_search.report(), candidate);
    lines.insert(lines.begin(), candidate.label() + ", " + formatBytes(candidate.bytes));
    lines.emplace_back("Click to use this plan.");
    return lines;
}

} // namespace halfwise
