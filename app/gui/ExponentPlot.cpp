#include "app/gui/ExponentPlot.h"

#include "app/gui/Style.h"
#include "core/base/Text.h"

#include <fmt/core.h>

#include <numbers>

namespace halfwise {
namespace {

// fp16's range is always in sight, with room for a label on either side.
constexpr int kLowestShown = -25;
constexpr int kHighestShown = 17;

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

ExponentPlot::ExponentPlot(Document& document, QWidget* parent) : Plot(document, tr("Magnitudes"), parent)
{
    setToolTip(tr("Each bar counts the values between one power of two and the next, without zeros. The ground is red "
                  "where fp16 overflows, pale violet where it is subnormal, and darker where it flushes to zero."));
    useLogScale();
    xAxis->setNumberFormat("g"); // the ticker spells its powers as the tables do
    yAxis->ticker()->setTickCount(4);
}

void ExponentPlot::display(const WeightProfile& profile, const QString& whenEmpty)
{
    m_profile = profile;
    m_whenEmpty = whenEmpty;
    rebuild();
}

double ExponentPlot::placeOf(double magnitude) const
{
    return std::log2(magnitude) - m_firstExponent - 0.5;
}

int ExponentPlot::addContent()
{
    constexpr double kFloor = 0.4; // below 1, so that a single value has a bar on the log axis
    const std::vector<std::uint64_t>& counts = m_profile.exponents.counts;
    xAxis->setVisible(!counts.empty());
    if (counts.empty()) {
        explainEmptiness(m_whenEmpty);
        return 0;
    }
    const int lowest = std::min(m_profile.exponents.first - 1, kLowestShown);
    const int highest = std::max(m_profile.exponents.first + static_cast<int>(counts.size()), kHighestShown);
    const int room = (highest - lowest) / 5;
    m_firstExponent = std::min(lowest, kLowestShown - room);
    const int points = std::max(highest, kHighestShown + room) + 1 - m_firstExponent;
    xAxis->setTicker(QSharedPointer<MagnitudeTicker>::create(*xAxis, placeOf(1)));

    const FloatLimits half = limitsOf(DType::Fp16);
    const double flushes = half.smallestSubnormal / 2;
    addZone(placeOf(half.largest), points, severityColor(Severity::Error), 0.13F);
    addZone(-1, placeOf(half.smallestNormal), underflowColor(), 0.05F);
    addZone(-1, placeOf(flushes), underflowColor(), 0.13F);
    addLimit(half.largest, tr("fp16\noverflows"), severityColor(Severity::Error), Qt::AlignLeft);
    addLimit(flushes, tr("fp16\nflushes"), underflowColor(), Qt::AlignRight);

    auto* bars = new QCPBars(xAxis, yAxis);
    bars->setName(tr("values"));
    bars->setPen(Qt::NoPen);
    bars->setBrush(histogramColor(palette()));
    bars->setWidth(0.8);
    bars->setBaseValue(kFloor);
    for (std::size_t bin = 0; bin < counts.size(); ++bin) {
        if (counts[bin] > 0)
            bars->addData(m_profile.exponents.first - m_firstExponent + static_cast<int>(bin),
                          static_cast<double>(counts[bin]) - kFloor);
    }
    yAxis->setRange(kFloor, std::max(static_cast<double>(*std::max_element(counts.begin(), counts.end())) * 3, 20.0));
    return points;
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

void ExponentPlot::addLimit(double magnitude, const QString& text, const QColor& color, Qt::Alignment side)
{
    QCPItemText* label = addLabel(text, color, side | Qt::AlignTop);
    label->setTextAlignment(side);
    label->position->setTypeY(QCPItemPosition::ptAxisRectRatio);
    label->position->setCoords(placeOf(magnitude), 0);
}

std::vector<std::string> ExponentPlot::describe(int point) const
{
    constexpr int kLowestBin = -127;
    constexpr int kHighestBin = 127;
    const int exponent = m_firstExponent + point;
    const auto bin = static_cast<std::size_t>(exponent - m_profile.exponents.first);
    const std::uint64_t count = bin < m_profile.exponents.counts.size() ? m_profile.exponents.counts[bin] : 0;
    const std::string from = formatNumber(std::ldexp(1, exponent));
    const std::string to = formatNumber(std::ldexp(2, exponent));
    return {exponent == kLowestBin    ? "Below " + to
            : exponent == kHighestBin ? "From " + from
                                      : fmt::format("From {} to {}", from, to),
            fmt::format("{}, {}% of all", formatCount(count, "value", "values"),
                        formatNumber(100 * static_cast<double>(count) / static_cast<double>(m_profile.count), 2))};
}

} // namespace halfwise
