#include "app/gui/widgets/plots/ExponentPlot.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

#include <fmt/core.h>

#include <numbers>

namespace halfwise {
namespace {

// fp16's range is always in sight, with room for a label on either side.
constexpr int kLowestShown = -25;
constexpr int kHighestShown = 17;
constexpr double kFloor = 0.4; // below 1, so that a single value has a bar on the log axis

/// Powers of ten, on an axis that counts powers of two.
class MagnitudeTicker : public QCPAxisTicker
{
public:
    MagnitudeTicker(const QCPAxis& axis, double placeOfOne) : m_axis(axis) { setTickOrigin(placeOfOne); }

protected:
    double getTickStep(const QCPRange& range) override
    {
        const double room = QFontMetrics(m_axis.tickLabelFont()).averageCharWidth() * 9;
        return kDecade * std::ceil(range.size() / kDecade * room / std::max(m_axis.axisRect()->width(), 1));
    }

    QString getTickLabel(double tick, const QLocale& /*locale*/, QChar /*format*/, int /*precision*/) override
    {
        const int exponent = qRound((tick - tickOrigin()) / kDecade);
        return exponent == 0 ? "1" : QStringLiteral("1e%1").arg(exponent);
    }

private:
    static constexpr double kDecade = std::numbers::ln10 / std::numbers::ln2;

    const QCPAxis& m_axis;
};

} // namespace

ExponentPlot::ExponentPlot(const ModelState& modelState, QWidget* parent) : Plot(modelState, tr("Magnitudes"), parent)
{
    setToolTip(
        tr("Each bar counts the values between one power of two and the next, without zeros. The background is red "
           "where the dtype overflows, pale violet where it is subnormal, and darker where it flushes to zero."));
    useLogScale();
    xAxis->setNumberFormat("g"); // the ticker spells its powers as the tables do
    yAxis->ticker()->setTickCount(4);
}

void ExponentPlot::display(Content content)
{
    m_content = std::move(content);
    rebuild();
}

Sheet ExponentPlot::sheet() const
{
    Sheet table{{{"series", "from", "to", "count"}}};
    const auto add = [&](const char* name, const ExponentHistogram& values, double scale) {
        for (int exponent = values.first; exponent < values.end(); ++exponent)
            table.rows.push_back({name, std::optional(std::ldexp(scale, exponent)),
                                  std::optional(std::ldexp(scale, exponent + 1)), values.at(exponent)});
    };
    add("values", m_content.values, 1);
    add("reference", m_content.reference, m_content.referenceScale);
    return table;
}

double ExponentPlot::placeOf(double magnitude) const
{
    return std::log2(magnitude) - m_firstExponent - 0.5;
}

int ExponentPlot::addContent()
{
    const ExponentHistogram& values = m_content.values;
    if (!(m_content.referenceScale > 0 && std::isfinite(m_content.referenceScale)))
        m_content.reference = {};
    ExponentHistogram both = m_content.reference;
    both.first += both.counts.empty() ? 0 : std::ilogb(m_content.referenceScale);
    both.merge(values);
    xAxis->setVisible(!both.counts.empty());
    if (both.counts.empty()) {
        explainEmptiness(m_content.whenEmpty);
        return 0;
    }
    const int lowest = std::min(both.first - 1, kLowestShown);
    const int highest = std::max(both.end(), kHighestShown);
    const int room = (highest - lowest) / 5;
    m_firstExponent = std::min(lowest, kLowestShown - room);
    const int points = std::max(highest, kHighestShown + room) + 1 - m_firstExponent;
    xAxis->setTicker(QSharedPointer<MagnitudeTicker>::create(*xAxis, placeOf(1)));
    addLimits(points);

    auto* bars = new QCPBars(xAxis, yAxis);
    bars->setName(tr("values"));
    bars->setPen(Qt::NoPen);
    bars->setBrush(histogramColor(palette()));
    bars->setWidth(0.8);
    bars->setBaseValue(kFloor);
    std::uint64_t most = 0;
    for (int exponent = both.first; exponent < both.end(); ++exponent) {
        if (values.at(exponent) > 0)
            bars->addData(exponent - m_firstExponent, static_cast<double>(values.at(exponent)) - kFloor);
        most = std::max({most, values.at(exponent), both.at(exponent) - values.at(exponent)});
    }
    if (!m_content.reference.counts.empty())
        addReference();
    if (m_content.nonFinite > 0) {
        QCPGraph* mark =
            addMarks(tr("%1 inf or NaN").arg(qt(formatCount(m_content.nonFinite))),
                     {QCPScatterStyle::ssCross, QPen(severityColor(Severity::Error), 1.6), Qt::NoBrush, 8});
        mark->addData(points - 3, static_cast<double>(m_content.nonFinite));
        mark->addToLegend();
        most = std::max(most, m_content.nonFinite);
    }
    yAxis->setRange(kFloor, std::max(static_cast<double>(most) * 3, 20.0));
    return points;
}

void ExponentPlot::addLimits(int points)
{
    const FloatLimits limits = limitsOf(m_content.dtype);
    const double flushes = std::max(limits.smallestSubnormal / 2, std::numeric_limits<double>::denorm_min());
    const auto inSight = [&](double magnitude) { return std::clamp<double>(placeOf(magnitude), -1, points); };
    addZone(inSight(limits.largest), points, severityColor(Severity::Error), 0.13F);
    addZone(-1, inSight(limits.smallestNormal), underflowColor(), 0.05F);
    addZone(-1, inSight(flushes), underflowColor(), 0.13F);
    addLimit(limits.largest, points, tr("overflows"), severityColor(Severity::Error), Qt::AlignRight);
    addLimit(flushes, points, tr("flushes"), underflowColor(), Qt::AlignLeft);
}

void ExponentPlot::addReference()
{
    const ExponentHistogram& reference = m_content.reference;
    QCPGraph* outline = addGraph();
    outline->setName(tr("reference"));
    outline->setLineStyle(QCPGraph::lsStepLeft);
    outline->setPen(palette().color(QPalette::Text));
    outline->setAntialiased(false);
    outline->addToLegend();
    for (int exponent = reference.first - 1; exponent <= reference.end(); ++exponent)
        outline->addData(placeOf(std::ldexp(m_content.referenceScale, exponent)),
                         std::max(static_cast<double>(reference.at(exponent)), kFloor / 2));
}

void ExponentPlot::addZone(double from, double to, QColor color, float opacity)
{
    auto* zone = new QCPItemRect(this);
    zone->setLayer("grid");
    zone->setPen(Qt::NoPen);
    color.setAlphaF(opacity);
    zone->setBrush(color);
    zone->topLeft->setTypeY(QCPItemPosition::ptAxisRectRatio);
    zone->bottomRight->setTypeY(QCPItemPosition::ptAxisRectRatio);
    zone->topLeft->setCoords(from, 0);
    zone->bottomRight->setCoords(to, 1);
}

/// Labels a dtype's limit at the end of the axis, where there is room. A limit out of sight says where it lies.
void ExponentPlot::addLimit(double magnitude, int points, const QString& verb, const QColor& color, Qt::Alignment side)
{
    const bool isUpper = side == Qt::AlignRight;
    const bool inSight = placeOf(magnitude) > 0 && placeOf(magnitude) < points - 1;
    const QString dtype = qt(dtypeName(m_content.dtype));
    const QString afar =
        (isUpper ? tr("%1 %2\nat %3 →") : tr("%1 %2\n← at %3")).arg(dtype, verb, qt(formatNumber(magnitude, 1)));
    QCPItemText* label = addLabel(inSight ? dtype + '\n' + verb : afar, color, side | Qt::AlignTop);
    label->setTextAlignment(side);
    label->position->setTypeY(QCPItemPosition::ptAxisRectRatio);
    label->position->setCoords(isUpper ? points - 0.5 : -0.5, 0);
}

std::vector<std::string> ExponentPlot::describe(int point) const
{
    constexpr int kLowestBin = -127;
    constexpr int kHighestBin = 127;
    const int exponent = m_firstExponent + point;
    const std::uint64_t count = m_content.values.at(exponent);
    const std::string from = formatNumber(std::ldexp(1, exponent));
    const std::string to = formatNumber(std::ldexp(2, exponent));
    return {exponent == kLowestBin    ? "Below " + to
            : exponent == kHighestBin ? "From " + from
                                      : fmt::format("From {} to {}", from, to),
            fmt::format("{}, {} of all", formatCount(count, "value", "values"),
                        formatPercent(static_cast<double>(count) / static_cast<double>(m_content.count)))};
}

} // namespace halfwise
