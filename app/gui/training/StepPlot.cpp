#include "app/gui/training/StepPlot.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"
#include "core/report/findings/Verdict.h"

#include <fmt/core.h>

namespace halfwise {
namespace {

/// Puts ticks at round numbers of steps.
class StepTicker : public QCPAxisTicker
{
public:
    StepTicker() { setTickStepStrategy(tssMeetTickCount); }

protected:
    double getTickStep(const QCPRange& range) override
    {
        const double wanted = std::max(range.size() / (range.upper < 1e4 ? 7 : 4), 1.0);
        const double decade = std::pow(10, std::floor(std::log10(wanted)));
        return decade * (wanted <= decade ? 1 : wanted <= 2 * decade ? 2 : wanted <= 5 * decade ? 5 : 10);
    }
    QString getTickLabel(double tick, const QLocale& /*locale*/, QChar /*format*/, int /*precision*/) override
    {
        return qt(formatCount(static_cast<std::uint64_t>(std::max(0LL, std::llround(tick)))));
    }
};

} // namespace

StepPlot::StepPlot(const ModelState& modelState, TrainingRuns& training, const QString& title, QWidget* parent)
    : Plot(modelState, title, parent), m_modelState(modelState), m_training(training)
{
    xAxis->setTicker(QSharedPointer<StepTicker>::create());
    connect(&training, &TrainingRuns::changed, this, &StepPlot::rebuild);
    connect(this, &Plot::pointClicked, this,
            [&training](int step) { training.chooseStep(static_cast<std::size_t>(step)); });
}

int StepPlot::addContent()
{
    if (m_training.detail() && !m_training.current()->report.steps.empty())
        addRule(static_cast<double>(m_training.step()),
                QPen(tinted(palette().color(QPalette::Base), palette().color(QPalette::Highlight), 0.35), 3));
    addSteps();
    std::size_t length = 0;
    for (const TrainingRun& run : m_training.all())
        length = std::max(length, run.isRunning ? run.report.options.recipe.steps : run.report.stepCount());
    return static_cast<int>(std::min<std::size_t>(length, std::numeric_limits<int>::max()));
}

void StepPlot::step(int direction)
{
    if (m_training.detail())
        emit pointClicked(std::max(static_cast<int>(m_training.step()) + direction, 0));
}

QCPItemStraightLine* StepPlot::addRule(double step, const QPen& pen)
{
    auto* rule = new QCPItemStraightLine(this);
    rule->setLayer("grid");
    rule->setPen(pen);
    rule->setAntialiased(false);
    rule->point1->setTypeY(QCPItemPosition::ptAxisRectRatio);
    rule->point2->setTypeY(QCPItemPosition::ptAxisRectRatio);
    rule->point1->setCoords(step, 0);
    rule->point2->setCoords(step, 1);
    return rule;
}

std::optional<std::size_t> StepPlot::columnAt(int step) const
{
    const auto& steps = m_training.ranges().steps;
    const auto after =
        std::ranges::partition_point(steps, [&](const auto& each) { return std::cmp_less_equal(each.first, step); });
    return after == steps.begin() ? std::nullopt : std::optional<std::size_t>(after - steps.begin() - 1);
}

std::vector<std::size_t> StepPlot::closestToLimit(std::size_t ancestor, std::size_t count) const
{
    const Record::Ranges& ranges = m_training.ranges();
    std::vector<std::tuple<double, std::size_t, std::size_t>> ranked; // the least headroom, its column, the module
    for (std::size_t module = 0; !ranges.headroom.empty() && module < ranges.headroom[0].size(); ++module) {
        if (!m_modelState.tree()->isWithin(module, ancestor))
            continue;
        std::tuple least{Statistics::kInfinity, std::size_t{0}, module};
        for (std::size_t column = 0; column < ranges.headroom.size(); ++column) {
            if (ranges.headroom[column][module] < std::get<0>(least))
                least = {ranges.headroom[column][module], column, module};
        }
        if (std::isfinite(std::get<0>(least)))
            ranked.push_back(least);
    }
    std::ranges::sort(ranked);
    std::vector<std::size_t> modules;
    for (std::size_t place = 0; place < std::min(ranked.size(), count); ++place)
        modules.push_back(std::get<2>(ranked[place]));
    return modules;
}

std::vector<std::string> StepPlot::describeRange(int step, std::size_t module) const
{
    std::vector<std::string> lines{m_modelState.nameOf({Item::Kind::Module, module})};
    const Record::Ranges& ranges = m_training.ranges();
    const std::optional<std::size_t> column = columnAt(step);
    if (!column || std::isnan(ranges.headroom[*column][module]))
        return lines;
    const auto [first, last] = ranges.steps[*column];
    const double headroom = ranges.headroom[*column][module];
    lines.push_back(first == last ? fmt::format("Step {}", first) : fmt::format("Steps {} to {}", first, last));
    lines.push_back(headroom > 0 ? fmt::format("Peak {}, headroom {}", formatNumber(ranges.peaks[*column][module]),
                                               headroomText(headroom))
                                 : "It overflows.");
    return lines;
}

} // namespace halfwise
