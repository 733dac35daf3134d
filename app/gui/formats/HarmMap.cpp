#include "app/gui/formats/HarmMap.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

#include <fmt/core.h>

namespace halfwise {
namespace {

/// The powers of ten that the shades span, below the greatest harm.
class HarmScale
{
public:
    explicit HarmScale(const HarmReport& report)
    {
        constexpr int kMostDecades = 5;
        double least = HUGE_VAL;
        double most = 0;
        for (const LayerHarm& layer : report.layers) {
            for (const std::optional<FormatEffect>& effect : layer.effects) {
                if (effect && effect->harm > 0 && std::isfinite(effect->harm)) {
                    least = std::min(least, effect->harm);
                    most = std::max(most, effect->harm);
                }
            }
        }
        m_highest = most > 0 ? qRound(std::log10(most)) : 0;
        m_lowest = std::clamp(most > 0 ? qFloor(std::log10(least)) : -1, m_highest - kMostDecades, m_highest - 1);
    }

    int lowest() const { return m_lowest; }
    int highest() const { return m_highest; }
    QColor colorOf(double harm) const
    {
        if (!std::isfinite(harm))
            return severityColor(Severity::Error);
        const double place = harm > 0 ? (std::log10(harm) - m_lowest) / (m_highest - m_lowest) : 0;
        return heatColor(std::sqrt(std::clamp(place, 0.0, 1.0))); // the root undoes the colours' own curve
    }

private:
    int m_lowest;
    int m_highest;
};

/// Draws cells in order, each at least a pixel wide, so that the last shows where several share one.
class HarmCells : public QCPAbstractItem
{
public:
    struct Cell {
        double harm;
        QPointF middle;
        QColor color;
        double height = 1; ///< The share of its row that it fills.
    };

    HarmCells(QCustomPlot* plot, std::vector<Cell> cells) : QCPAbstractItem(plot), m_cells(std::move(cells)) {}

    double selectTest(const QPointF& /*place*/, bool /*onlySelectable*/, QVariant* /*details*/) const override
    {
        return -1;
    }

protected:
    void draw(QCPPainter* painter) override
    {
        const auto x = [this](double place) { return qRound(parentPlot()->xAxis->coordToPixel(place)); };
        const auto y = [this](double place) { return qRound(parentPlot()->yAxis->coordToPixel(place)); };
        const int gap = x(10) - x(0) > 100 ? 1 : 0;
        painter->setAntialiasing(false);
        for (const Cell& cell : m_cells) {
            const int left = x(cell.middle.x() - 0.5);
            const int top = y(cell.middle.y() - cell.height / 2);
            painter->fillRect(left, top, std::max(x(cell.middle.x() + 0.5) - left - gap, 1),
                              std::max(y(cell.middle.y() + cell.height / 2) - top - 1, 2), cell.color);
        }
    }

private:
    std::vector<Cell> m_cells;
};

double harmIn(const LayerHarm& layer, std::size_t format)
{
    const double harm = layer.effects[format].value_or(FormatEffect()).harm;
    return std::isnan(harm) ? HUGE_VAL : harm;
}

QColor choiceColor()
{
    return 0xFF7A1A; // stands out from every shade, in either theme
}

} // namespace

HarmMap::HarmMap(const ModelState& modelState, const PlanState& plan, const HarmState& harms, Selection& selection)
    : Plot(modelState, tr("Estimated harm")), m_harms(harms), m_selection(selection)
{
    setObjectName("harmMap");
    setToolTip(
        tr("A column for each linear layer, and a row for each format. At the right are the layers' harm and size "
           "with that format in all of them. Double-click a cell to give that layer that format."));
    axisRect()->setAutoMargins(QCP::msLeft | QCP::msRight | QCP::msBottom);
    axisRect()->setMinimumMargins({8, 0, 8, 6});
    yAxis->grid()->setVisible(false);
    for (QCPAxis* axis : {yAxis, yAxis2}) {
        axis->setRangeReversed(true);
        axis->setTickLength(0);
    }
    yAxis2->setSubTicks(false);
    yAxis2->setBasePen(Qt::NoPen);
    yAxis2->setTickPen(Qt::NoPen);
    yAxis2->setTickLabelFont(yAxis->tickLabelFont());
    xAxis->setTickLength(0, 3);
    legend->setColumnSpacing(2);

    connect(&harms, &HarmState::changed, this, &HarmMap::rebuild);
    connect(&plan, &PlanState::changed, this, &HarmMap::rebuild);
    connect(&selection, &Selection::changed, this, &HarmMap::rebuild);
    connect(this, &QCustomPlot::afterLayout, this, &HarmMap::nameColumns);
    connect(this, &Plot::pointClicked, this, [this](int layer) {
        m_selection.select({Item::Kind::Module, m_harms.moduleOf(static_cast<std::size_t>(layer))});
        emit formatClicked(m_harms.report()->formats.at(formatAt(clickedAt())));
    });
}

int HarmMap::addContent()
{
    const HarmReport* report = m_harms.report();
    const bool hasCells = report && !report->layers.empty() && !report->formats.empty();
    xAxis->setVisible(hasCells);
    yAxis2->setVisible(hasCells);
    setTitle(hasCells ? tr("Estimated %1").arg(qt(report->measure())) : tr("Estimated harm"));
    if (!hasCells) {
        explainEmptiness(report ? tr("The model has no linear layer that can take a format.")
                                : tr("Estimate to see what each format below 16 bits would do to each linear layer, "
                                     "and why.\nThat takes a pass forward and back over some samples."));
        return 0;
    }
    nameRows(*report);
    addCells(*report);
    frameSelection(*report);
    return static_cast<int>(report->layers.size());
}

void HarmMap::nameRows(const HarmReport& report)
{
    const auto names = QSharedPointer<QCPAxisTickerText>::create();
    const auto totals = QSharedPointer<QCPAxisTickerText>::create();
    for (std::size_t format = 0; format < report.formats.size(); ++format) {
        const FormatEffect total = report.totalOf(format);
        names->addTick(static_cast<double>(format), qt(report.formats[format].name()));
        totals->addTick(static_cast<double>(format),
                        tr("%1 at %2").arg(qt(formatNumber(total.harm, 2)), qt(formatBytes(total.bytes))));
    }
    yAxis->setTicker(names);
    yAxis2->setTicker(totals);
    for (QCPAxis* axis : {yAxis, yAxis2}) {
        axis->setRange(-0.5, static_cast<double>(report.formats.size()) - 0.5);
        axis->setTickLabelColor(palette().color(QPalette::Text));
    }
}

/// Names as many layers as have room.
void HarmMap::nameColumns()
{
    const HarmReport* report = m_harms.report();
    if (!report || !isCurrent())
        return;
    const QFontMetrics metrics(xAxis->tickLabelFont());
    const int room = metrics.averageCharWidth() * 28;
    const int apart = qCeil(xAxis->range().size() * (room + 8) / std::max(axisRect()->width(), 1));
    const auto ticker = QSharedPointer<QCPAxisTickerText>::create();
    for (int layer = apart / 2; layer < std::ssize(report->layers); layer += std::max(apart, 1))
        ticker->addTick(layer, metrics.elidedText(qt(moduleLabel(report->layers[static_cast<std::size_t>(layer)].path)),
                                                  Qt::ElideLeft, room));
    xAxis->setTicker(ticker);
    axisRect()->update(QCPLayoutElement::upPreparation);
}

void HarmMap::addCells(const HarmReport& report)
{
    const HarmScale scale(report);
    const QColor unknown = tinted(palette().color(QPalette::Base), palette().color(QPalette::Text), 0.25);
    std::vector<HarmCells::Cell> cells;
    for (std::size_t index = 0; index < report.layers.size(); ++index) {
        const LayerHarm& layer = report.layers[index];
        for (std::size_t format = 0; format < report.formats.size(); ++format) {
            const double harm = harmIn(layer, format);
            if (layer.effects[format])
                cells.push_back({harm,
                                 {static_cast<double>(index), static_cast<double>(format)},
                                 layer.inputPeaks ? scale.colorOf(harm) : unknown});
        }
    }
    std::ranges::sort(cells, {}, &HarmCells::Cell::harm);
    for (std::size_t layer = 0; layer < report.layers.size(); ++layer) {
        if (const std::optional<std::size_t> format = m_harms.plannedFormatOf(layer))
            cells.push_back({0, {static_cast<double>(layer), static_cast<double>(*format)}, choiceColor(), 0.3});
    }
    new HarmCells(this, std::move(cells));

    const auto addKey = [this](const QString& name, const QColor& color) {
        addMarks(name, {QCPScatterStyle::ssSquare, color, color, 9})->addToLegend();
    };
    for (int exponent = scale.lowest(); exponent <= scale.highest(); ++exponent)
        addKey(qt(formatNumber(std::pow(10, exponent))), scale.colorOf(std::pow(10, exponent)));
    if (std::ranges::any_of(report.layers, [](const LayerHarm& layer) { return !layer.inputPeaks; }))
        addKey(tr("never called"), unknown);
    QCPGraph* choice = addGraph();
    choice->setName(tr("in the plan"));
    choice->setPen(QPen(choiceColor(), 4, Qt::SolidLine, Qt::FlatCap));
    choice->addToLegend();
}

void HarmMap::frameSelection(const HarmReport& report)
{
    const std::size_t module = m_selection.module().value_or(ModuleTree::kRoot);
    const std::vector<std::size_t> layers = m_harms.layersIn(module);
    if (layers.empty() || module == ModuleTree::kRoot)
        return;
    auto* frame = new QCPItemRect(this);
    frame->setAntialiased(false);
    frame->setClipToAxisRect(true);
    frame->setPen(palette().color(QPalette::Text));
    frame->topLeft->setCoords(static_cast<double>(layers.front()) - 0.5, -0.5);
    frame->bottomRight->setCoords(static_cast<double>(layers.back()) + 0.5,
                                  static_cast<double>(report.formats.size()) - 0.55);
}

QPoint HarmMap::placeOf(std::size_t layer, std::size_t format) const
{
    return QPointF(xAxis->coordToPixel(static_cast<double>(layer)), yAxis->coordToPixel(static_cast<double>(format)))
        .toPoint();
}

std::size_t HarmMap::formatAt(const QPoint& position) const
{
    const int last = static_cast<int>(m_harms.report()->formats.size()) - 1;
    return static_cast<std::size_t>(std::clamp(qRound(yAxis->pixelToCoord(position.y())), 0, last));
}

std::optional<int> HarmMap::pointAt(const QPoint& position) const
{
    std::optional<int> worst = m_harms.report() ? Plot::pointAt(position) : std::nullopt;
    if (!worst)
        return worst;
    const std::vector<LayerHarm>& layers = m_harms.report()->layers;
    const auto harmOf = [&](int layer) {
        return harmIn(layers.at(static_cast<std::size_t>(layer)), formatAt(position));
    };
    const int end = std::min(qRound(xAxis->pixelToCoord(position.x() + 1)), static_cast<int>(layers.size()));
    for (int layer = *worst + 1; layer < end; ++layer)
        worst = harmOf(layer) > harmOf(*worst) ? layer : *worst;
    return worst;
}

void HarmMap::mouseDoubleClickEvent(QMouseEvent* event)
{
    if (pointAt(event->pos()))
        emit formatDoubleClicked();
    else
        Plot::mouseDoubleClickEvent(event);
}

/// Selects the neighbouring layer.
void HarmMap::step(int direction)
{
    const HarmReport* report = m_harms.report();
    if (!report || report->layers.empty())
        return;
    const std::size_t from = m_harms.worstLayerIn(m_selection.module().value_or(ModuleTree::kRoot)).value_or(0);
    const std::size_t to =
        direction < 0 ? std::max<std::size_t>(from, 1) - 1 : std::min(from + 1, report->layers.size() - 1);
    if (!xAxis->range().contains(static_cast<double>(to)))
        xAxis->moveRange(static_cast<double>(to) - xAxis->range().center());
    m_selection.select({Item::Kind::Module, m_harms.moduleOf(to)});
}

std::vector<std::string> HarmMap::describe(int point) const
{
    const HarmReport& report = *m_harms.report();
    const auto index = static_cast<std::size_t>(point);
    const LayerHarm& layer = report.layers.at(index);
    const std::size_t format = formatAt(hoveredAt());
    const std::string name = report.formats[format].name();
    const std::optional<FormatEffect>& effect = layer.effects[format];
    if (!effect)
        return {moduleLabel(layer.path), fmt::format("{} does not fit its {}.", name, formatShape(layer.shape))};
    return {moduleLabel(layer.path),
            fmt::format("In {}: {}, down from {}", name, formatBytes(effect->bytes), formatBytes(layer.bytes)),
            layer.inputPeaks
                ? fmt::format("Estimated {}: {}, {} of the total", report.measure(), formatNumber(effect->harm, 2),
                              formatPercent(effect->harm / report.totalOf(format).harm))
                : "No sample called it, so its harm is unknown.",
            "Its weight's error: " + errorText(effect->weights.error),
            m_harms.plannedFormatOf(index) == format ? "The plan gives it this format."
                                                     : "Double-click to give it this format."};
}

Sheet HarmMap::sheet() const
{
    Sheet table{{{"layer", "format", "bytes", "harm", "weight_error", "weight_clipped", "weight_flushed"}}};
    const HarmReport* report = m_harms.report();
    for (std::size_t index = 0; report && index < report->layers.size(); ++index) {
        const LayerHarm& layer = report->layers[index];
        for (std::size_t format = 0; format < report->formats.size(); ++format) {
            if (const std::optional<FormatEffect>& effect = layer.effects[format])
                table.rows.push_back({layer.path, report->formats[format].name(), effect->bytes,
                                      layer.inputPeaks ? std::optional(effect->harm) : std::nullopt,
                                      std::optional(effect->weights.error), std::optional(effect->weights.clipped),
                                      std::optional(effect->weights.flushed)});
        }
    }
    return table;
}

} // namespace halfwise
