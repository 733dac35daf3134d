#include "app/gui/training/CurvePlot.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"
#include "core/report/Sheets.h"

#include <fmt/core.h>

namespace halfwise {
namespace {

/// Labels an axis whose coordinates are exponents of two.
class PowerTicker : public QCPAxisTicker
{
protected:
    double getTickStep(const QCPRange& range) override
    {
        return std::exp2(std::ceil(std::log2(std::max(range.size() / 3, 1.0))));
    }
    QString getTickLabel(double tick, const QLocale& /*locale*/, QChar /*format*/, int /*precision*/) override
    {
        return qt(formatNumber(std::exp2(tick), 2));
    }
};

QString headingOf(CurvePlot::Quantity quantity)
{
    return QStringList{CurvePlot::tr("Loss"), CurvePlot::tr("Gradient norm"),
                       CurvePlot::tr("Loss scale")}[static_cast<int>(quantity)];
}

} // namespace

CurvePlot::CurvePlot(const ModelState& modelState, TrainingRuns& training, Quantity quantity, QWidget* parent)
    : StepPlot(modelState, training, headingOf(quantity), parent), m_quantity(quantity)
{
    setToolTip(tr("Click a step to see its activations and gradients."));
    if (quantity != Quantity::Loss)
        setMinimumHeight(fontMetrics().height() * 4);
}

Sheet CurvePlot::sheet() const
{
    std::vector<const TrainingReport*> reports;
    for (const TrainingRun& run : m_training.all()) {
        if (run.isShown)
            reports.push_back(&run.report);
    }
    return stepSheet(reports);
}

std::optional<double> CurvePlot::valueOf(const TrainingReport& report, const StepSummary& step, bool ofReference) const
{
    const bool scales = report.options.recipe.lossScale.kind != LossScale::Kind::None;
    if (!step.hasLoss || (ofReference && !report.options.settings.reference) ||
        (m_quantity == Quantity::Scale && (ofReference || !scales)))
        return std::nullopt;
    if (m_quantity == Quantity::Loss)
        return ofReference ? step.referenceLoss.value_or(qQNaN()) : step.loss;
    if (m_quantity == Quantity::GradientNorm)
        return ofReference ? step.referenceGradientNorm.value_or(qQNaN()) : step.gradientNorm;
    return step.lossScale;
}

CurvePlot::Curve CurvePlot::curveOf(const TrainingReport& report, bool ofReference) const
{
    Curve curve;
    for (const StepSummary& step : report.steps) {
        if (const std::optional<double> value = valueOf(report, step, ofReference))
            curve.push_back(
                {static_cast<double>(step.step), m_quantity == Quantity::Scale ? std::log2(*value) : *value});
    }
    return curve;
}

void CurvePlot::addSteps()
{
    const TrainingRuns& runs = m_training;
    std::vector<const TrainingRun*> shown;
    std::vector<Curve> curves;
    for (const TrainingRun& run : runs.all()) {
        if (!run.isShown)
            continue;
        shown.push_back(&run);
        curves.push_back(curveOf(run.report, false));
        curves.push_back(curveOf(run.report, true));
    }
    fitVerticalRange(curves);

    int row = 0;
    for (std::size_t index = 0; index < shown.size(); ++index) {
        const Curve& curve = curves[2 * index];
        QCPGraph* line = addCurve(curve, QPen(shown[index]->color, shown[index] == runs.current() ? 2.2 : 1.3,
                                              shown[index]->isEarlier() ? Qt::DashLine : Qt::SolidLine));
        line->setName(qt(shown[index]->label()));
        if (showsAllLabels() && !curve.empty()) // in the window, the list of runs is the legend
            line->addToLegend();
        if (m_quantity == Quantity::Scale)
            line->setLineStyle(QCPGraph::lsStepLeft);
        markBadSteps(*shown[index], curve, row);
        row += std::all_of(curve.begin(), curve.end(), [](const Point& point) { return std::isfinite(point.value); })
                   ? 0
                   : 1;
    }
    addReferences(shown);
}

void CurvePlot::fitVerticalRange(const std::vector<Curve>& curves)
{
    constexpr double kLogFrom = 15; // the ratio of largest to smallest that makes the axis logarithmic
    std::optional<QCPRange> seen;
    for (const Curve& curve : curves) {
        for (const auto [step, value] : curve) {
            if (std::isfinite(value))
                seen = seen.value_or(QCPRange(value, value)).expanded(QCPRange(value, value));
        }
    }
    const QCPRange range = seen.value_or(QCPRange(0, 1)).bounded(-1e200, 1e200);
    if (m_quantity != Quantity::Scale && range.lower > 0 && range.upper > range.lower * kLogFrom) {
        useLogScale();
        yAxis->setNumberFormat("gb");
        const double margin = std::pow(range.upper / range.lower, 0.06);
        yAxis->setRange(range.lower / margin, range.upper * std::pow(margin, 3));
    } else {
        yAxis->setScaleType(QCPAxis::stLinear);
        yAxis->setTicker(m_quantity == Quantity::Scale ? QSharedPointer<PowerTicker>::create()
                                                       : QSharedPointer<QCPAxisTicker>::create());
        yAxis->setNumberFormat("g");
        yAxis->setNumberPrecision(4);
        const double least = m_quantity == Quantity::Scale ? 0.4 : std::max(std::abs(range.upper) * 0.002, 1e-30);
        const double margin = std::max(range.size() * 0.06, least);
        yAxis->setRange(range.lower - margin, range.upper + margin * (m_quantity == Quantity::Scale ? 1 : 3));
    }
    yAxis->ticker()->setTickCount(m_quantity == Quantity::Loss ? 4 : 2);
}

double CurvePlot::belowTop(double share) const
{
    const QCPRange range = yAxis->range();
    return yAxis->scaleType() == QCPAxis::stLogarithmic ? range.upper / std::pow(range.upper / range.lower, share)
                                                        : range.upper - range.size() * share;
}

QCPGraph* CurvePlot::addCurve(const Curve& curve, const QPen& pen)
{
    QVector<QCPGraphData> points;
    points.reserve(std::ssize(curve));
    QCPGraph* lone = addMarks({}, {QCPScatterStyle::ssDisc, pen.color(), 4}); // for values with no finite neighbour
    const auto isFiniteAt = [&](std::size_t index) {
        return index < curve.size() && std::isfinite(curve[index].value);
    };
    for (std::size_t index = 0; index < curve.size(); ++index) {
        points.push_back({curve[index].step, isFiniteAt(index) ? curve[index].value : qQNaN()});
        if (isFiniteAt(index) && !isFiniteAt(index - 1) && !isFiniteAt(index + 1))
            lone->addData(curve[index].step, curve[index].value);
    }
    QCPGraph* line = addGraph();
    line->setPen(pen);
    line->data()->set(points, true);
    return line;
}

/// Runs with the same settings have the same reference, which is drawn once.
void CurvePlot::addReferences(const std::vector<const TrainingRun*>& shown)
{
    std::vector<Curve> drawn;
    std::transform(shown.begin(), shown.end(), std::back_inserter(drawn),
                   [this](const TrainingRun* run) { return curveOf(run->report, true); });
    std::stable_sort(drawn.begin(), drawn.end(), [](const Curve& a, const Curve& b) { return a.size() > b.size(); });
    for (auto curve = drawn.begin(); curve != drawn.end() && !curve->empty(); ++curve) {
        const auto continues = [&](const Curve& longer) {
            return std::equal(curve->begin(), curve->end(), longer.begin());
        };
        if (std::any_of(drawn.begin(), curve, continues))
            continue;
        QCPGraph* line = addCurve(*curve, QPen(palette().color(QPalette::Text), 1, Qt::DotLine));
        line->setName(tr("reference"));
        QCPGraph* broken = addMarks(tr("its inf or NaN"), {QCPScatterStyle::ssPlus, mutedText(palette()), 6});
        for (const auto [step, value] : *curve) {
            if (!std::isfinite(value))
                broken->addData(step, belowTop(0.96));
        }
        for (QCPGraph* graph : {line, broken}) {
            if (curve == drawn.begin() && (m_quantity == Quantity::Loss || showsAllLabels()) && graph->dataCount() > 0)
                graph->addToLegend();
        }
    }
}

void CurvePlot::markBadSteps(const TrainingRun& run, const Curve& curve, int row)
{
    const double top = belowTop((m_quantity == Quantity::Loss ? 0.04 : 0.1) * (1 + row % 4));
    QCPGraph* broken = addMarks(tr("inf or NaN"), {QCPScatterStyle::ssCross, run.color, 5});
    QCPGraph* skipped =
        addMarks(tr("skipped"), {QCPScatterStyle::ssCircle, run.color, palette().color(QPalette::Base), 7});
    for (const auto [step, value] : curve) {
        if (!std::isfinite(value))
            broken->addData(step, top);
        else if (run.report.summaryAt(static_cast<std::size_t>(step)).skipped)
            skipped->addData(step, value);
    }
    const auto isListed = [this](const QString& name) {
        for (int item = 0; item < legend->itemCount(); ++item) {
            auto* entry = qobject_cast<QCPPlottableLegendItem*>(legend->item(item));
            if (entry && entry->plottable()->name() == name)
                return true;
        }
        return false;
    };
    for (QCPGraph* marks : {skipped, broken}) {
        if (m_quantity == Quantity::Loss && marks->dataCount() > 0 && !isListed(marks->name()))
            marks->addToLegend();
    }

    const std::optional<std::size_t> first = run.report.firstNonFiniteLoss();
    if (!first)
        return;
    const QColor red = severityColor(Severity::Error);
    addRule(static_cast<double>(*first), QPen(red, 1, Qt::DashLine));
    if (m_quantity == Quantity::Loss) {
        addMarks({}, {QCPScatterStyle::ssTriangle, red, red, 10})->addData(static_cast<double>(*first), top);
        const bool onTheLeft = *first > run.report.options.recipe.steps / 2;
        addLabel(tr("%1 at step %2").arg(qt(formatNumber(run.report.summaryAt(*first).loss))).arg(*first), red,
                 (onTheLeft ? Qt::AlignRight : Qt::AlignLeft) | Qt::AlignTop)
            ->position->setCoords(static_cast<double>(*first), belowTop(0.07 + 0.09 * (row % 4)));
    }
}

std::vector<std::string> CurvePlot::describe(int point) const
{
    std::vector<std::string> lines{fmt::format("Step {}", point)};
    const auto index = static_cast<std::size_t>(point);
    for (const TrainingRun& run : m_training.all()) {
        if (!run.isShown || index >= run.report.stepCount())
            continue;
        const StepSummary& step = run.report.summaryAt(index);
        const std::optional<double> own = valueOf(run.report, step, false);
        const std::optional<double> reference = valueOf(run.report, step, true);
        if (own)
            lines.push_back(fmt::format("{}: {}{}{}{}", run.label(), formatNumber(*own, 5),
                                        reference ? ", reference " + formatNumber(*reference, 5) : "",
                                        step.skipped ? ", skipped" : "",
                                        step.step == index ? "" : fmt::format(", at step {}", step.step)));
    }
    return lines;
}

} // namespace halfwise
