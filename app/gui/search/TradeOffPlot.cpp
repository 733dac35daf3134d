#include "app/gui/search/TradeOffPlot.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

#include <numeric>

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
    setToolTip(tr("Each point is a plan that was run. Click one to use it, or press Left and Right."));
    useLogScale();
    legend->setIconSize(14, 14);
    xAxis->setTicker(QSharedPointer<SizeTicker>::create());
    connect(&search, &SearchState::changed, this, &TradeOffPlot::rebuild);
    connect(&plan, &PlanState::changed, this, &TradeOffPlot::rebuild);
    rebuild();
}

void TradeOffPlot::fitRanges(const SearchReport& report)
{
    const SearchGoal& goal = report.options.goal;
    std::vector<double> errors{goal.tolerance.value_or(0)};
    const auto first = static_cast<double>(goal.maxBytes.value_or(report.tried[0].bytes));
    m_sizes = {first, first};
    for (const Candidate& candidate : report.tried) {
        errors.push_back(candidate.error());
        m_sizes.expand(static_cast<double>(candidate.bytes));
    }
    const double margin = std::max(m_sizes.size() * 0.1, 1.0);
    m_sizes = {m_sizes.lower - margin * 1.5, m_sizes.upper + margin}; // names stand to the left of their points

    std::erase_if(errors, [](double error) { return error == 0 || !std::isfinite(error); });
    const auto [least, most] =
        errors.empty() ? std::pair(1e-3, 1e-2) : std::pair(std::ranges::min(errors), std::ranges::max(errors));
    const double room = std::max(std::pow(most / least, 0.2), 3.5);
    yAxis->setRange(least / room, most * room);
    const double inset = std::pow(yAxis->range().upper / yAxis->range().lower, 0.06);
    for (const Candidate& candidate : report.tried)
        m_points.emplace_back(
            static_cast<double>(candidate.bytes),
            std::clamp(candidate.error(), yAxis->range().lower * inset, yAxis->range().upper / inset));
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
        return addLabel(text, mutedText(palette()),
                        from.y() == to.y() ? Qt::AlignRight | Qt::AlignBottom : Qt::AlignLeft | Qt::AlignTop)
            ->position;
    };
    if (const double error = goal.tolerance.value_or(0); error > 0) {
        QCPItemPosition* label =
            addLine({m_sizes.lower, error}, {m_sizes.upper, error}, tr("tolerance %1").arg(qt(formatNumber(error))));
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
    xAxis->setVisible(report && !report->tried.empty());
    if (!xAxis->visible()) {
        explainEmptiness(
            report ? tr("The plans appear here as they are run.")
                   : tr("A search finds the smallest plan whose error stays within a tolerance,\nin 30 passes "
                        "at most. To keep a module as it is, pin it in the tree first."));
        return 0;
    }
    fitRanges(*report);
    plotGoal(report->options.goal);

    const QColor text = palette().color(QPalette::Text);
    const QColor highlight = palette().color(QPalette::Highlight);
    QCPGraph* inUse = addMarks({}, {QCPScatterStyle::ssCircle, QPen(highlight, 2), Qt::NoBrush, 17});
    QCPGraph* failed = addMarks(tr("missed"), {QCPScatterStyle::ssCircle, mutedText(palette()), 7});
    QCPGraph* passed = addMarks(tr("passed"), {QCPScatterStyle::ssDisc, text, 7});
    QCPGraph* nonFinite = addMarks(tr("inf or NaN"), {QCPScatterStyle::ssCross, severityColor(Severity::Error), 8});
    QCPGraph* best = addMarks(tr("best"), {QCPScatterStyle::ssDiamond, text,
                                           report->met ? successColor() : severityColor(Severity::Warning), 13});
    for (std::size_t index = 0; index < m_points.size(); ++index) {
        const Candidate& candidate = report->tried[index];
        const QPointF point = m_points[index];
        const double error = candidate.error();
        QCPGraph* marks = !std::isfinite(error) ? nonFinite : report->passesGoal(candidate) ? passed : failed;
        if (const std::optional<Precision> plain = candidate.plain) {
            marks = std::isfinite(error)
                        ? addMarks({}, {QCPScatterStyle::ssSquare, laneColor(*plain), laneColor(*plain), 9})
                        : marks;
            QCPItemText* label = addLabel(qt(plain->name()) + (error == 0 ? tr(", no error") : QString()), text,
                                          Qt::AlignRight | Qt::AlignVCenter);
            label->setPadding({0, 0, 12, 0});
            label->position->setCoords(point);
        }
        for (QCPGraph* graph :
             {index == report->best ? best : marks, &candidate == m_search.candidateInUse() ? inUse : nullptr}) {
            if (graph)
                graph->addData(point.x(), point.y());
        }
    }
    for (QCPGraph* marks : {best, passed, failed, nonFinite}) {
        if (marks->dataCount() > 0)
            marks->addToLegend();
    }
    if (inUse->dataCount() > 0) // its own ring is too large for the legend
        addMarks(tr("in use"), {QCPScatterStyle::ssCircle, QPen(highlight, 2), Qt::NoBrush, 10})->addToLegend();
    return static_cast<int>(m_points.size());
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
    for (std::size_t index = 0; index < m_points.size(); ++index) {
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
    if (m_points.empty())
        return;
    const SearchReport& report = *m_search.report();
    std::vector<int> order(m_points.size());
    std::iota(order.begin(), order.end(), 0);
    const auto at = [&](int index) { return &report.tried.at(static_cast<std::size_t>(index)); };
    std::ranges::stable_sort(order, {}, [&](int index) { return at(index)->bytes; });
    const auto inUse = std::ranges::find(order, m_search.candidateInUse(), at);
    const std::ptrdiff_t next = inUse == order.end() ? 0 : inUse - order.begin() + direction;
    if (next >= 0 && next < std::ssize(order))
        emit pointClicked(order[static_cast<std::size_t>(next)]);
}

Sheet TradeOffPlot::sheet() const
{
    Sheet table{{{"plan", "bytes", "error", "rules"}}};
    for (const Candidate& candidate : m_search.report() ? m_search.report()->tried : std::vector<Candidate>())
        table.rows.push_back(
            {candidate.label(), candidate.bytes, std::optional(candidate.error()), asOptions(candidate.rules)});
    return table;
}

std::vector<std::string> TradeOffPlot::describe(int point) const
{
    const Candidate& candidate = m_search.report()->tried.at(static_cast<std::size_t>(point));
    std::vector<std::string> lines = m_search.report()->evidence(candidate);
    lines.insert(lines.begin(), candidate.label() + ", " + formatBytes(candidate.bytes));
    lines.emplace_back("Click to use this plan.");
    return lines;
}

} // namespace halfwise
