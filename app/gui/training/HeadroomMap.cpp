#include "app/gui/training/HeadroomMap.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"
#include "core/report/ModuleSummary.h"
#include "core/report/Sheets.h"

namespace halfwise {
namespace {

/// Most shades go to the last few doublings before the limit.
QColor headroomColor(double headroom)
{
    return headroom <= 0
               ? severityColor(Severity::Error)
               : heatColor(std::clamp(1 - std::log2(1 + std::log2(std::max(headroom, 1.0)) / 2) / 6, 0.0, 1.0));
}

/// Where several cells share a pixel, it shows the one with the least headroom.
class HeadroomCells : public QCPAbstractItem
{
public:
    HeadroomCells(QCustomPlot* plot, const Record::Ranges& ranges, const std::vector<std::size_t>& rowOf,
                  std::size_t rows, std::size_t steps)
        : QCPAbstractItem(plot), m_rows(rows), m_cells(ranges.steps.size() * rows, qQNaN())
    {
        for (std::size_t column = 0; column < ranges.steps.size(); ++column) { // a repaint may outlive the ranges
            m_edges.push_back(static_cast<double>(ranges.steps[column].first) - 0.5);
            for (std::size_t module = 0; module < rowOf.size(); ++module) {
                if (const std::size_t cell = column * rows + rowOf[module]; rowOf[module] < rows)
                    m_cells[cell] = std::fmin(m_cells[cell], ranges.headroom[column][module]);
            }
        }
        m_edges.push_back(static_cast<double>(steps) - 0.5);
    }

    double selectTest(const QPointF& /*place*/, bool /*onlySelectable*/, QVariant* /*details*/) const override
    {
        return -1;
    }

protected:
    void draw(QCPPainter* painter) override
    {
        const QRect area = clipRect();
        if (area.isEmpty())
            return;
        const std::size_t height = std::min(m_rows, static_cast<std::size_t>(area.height()));
        QImage image(area.width(), static_cast<int>(height), QImage::Format_ARGB32_Premultiplied);
        const auto columnAt = [&](int x) {
            const double step = parentPlot()->xAxis->pixelToCoord(area.left() + x);
            return static_cast<std::size_t>(std::ranges::upper_bound(m_edges, step) - m_edges.begin());
        };
        for (int x = 0; x < image.width(); ++x) {
            std::vector<double> least(height, qQNaN());
            const std::size_t end = std::min(columnAt(x + 1), m_edges.size() - 1);
            for (std::size_t column = std::max<std::size_t>(columnAt(x), 1) - 1; column < end; ++column) {
                for (std::size_t row = 0; row < m_rows; ++row)
                    least[row * height / m_rows] =
                        std::fmin(least[row * height / m_rows], m_cells[column * m_rows + row]);
            }
            for (std::size_t y = 0; y < height; ++y)
                image.setPixel(x, static_cast<int>(y), std::isnan(least[y]) ? 0 : headroomColor(least[y]).rgb());
        }
        painter->setAntialiasing(false);
        painter->drawImage(area, image);
    }

private:
    std::size_t m_rows;
    std::vector<double> m_edges; ///< Where each column begins, and where the last ends.
    std::vector<double> m_cells;
};

} // namespace

HeadroomMap::HeadroomMap(const ModelState& modelState, TrainingRuns& training, Selection& selection, QWidget* parent)
    : StepPlot(modelState, training, tr("Headroom"), parent), m_selection(selection)
{
    setToolTip(tr("A row for each module or block, shaded by how many times its peak fits into its dtype. Click a "
                  "cell to choose its module and its step. Open a block in the tree to see its modules."));
    addLayer("cells", layer("grid"), limAbove); // the rule at the chosen step would hide its cells
    yAxis->grid()->setVisible(false);
    yAxis->setRangeReversed(true);
    connect(&selection, &Selection::changed, this, &HeadroomMap::rebuild);
    connect(&selection.openModules(), &OpenModules::changed, this, &HeadroomMap::rebuild);
    connect(this, &QCustomPlot::afterLayout, this, &HeadroomMap::nameRows);
    connect(this, &Plot::pointClicked, this, [this](int step) {
        if (const std::optional<std::size_t> module = moduleAt(step, clickedAt().y()))
            m_selection.select({Item::Kind::Module, m_modules[m_rows[*module]]});
    });
}

Sheet HeadroomMap::sheet() const
{
    return rangeSheet(m_training.ranges(), *m_modelState.tree());
}

void HeadroomMap::addSteps()
{
    const Record::Ranges& ranges = m_training.ranges();
    m_modules.clear();
    m_rows.assign(ranges.headroom.empty() ? 0 : ranges.headroom[0].size(), SIZE_MAX);
    const auto standsFor =
        m_rows.empty() ? m_rows : representativesOf(*m_modelState.tree(), m_selection.openModules().all());
    for (std::size_t module = 0; module < m_rows.size(); ++module) {
        if (std::ranges::all_of(ranges.headroom, [&](const auto& column) { return std::isnan(column[module]); }))
            continue;
        std::size_t& row = m_rows[standsFor[module]];
        if (row == SIZE_MAX) {
            row = m_modules.size();
            m_modules.push_back(standsFor[module]);
        }
        m_rows[module] = row;
    }
    const std::vector<std::size_t> closest = closestToLimit(m_selection.module().value_or(ModuleTree::kRoot), 1);
    m_marked = closest.empty() ? std::nullopt : std::optional(m_rows[closest[0]]);
    if (m_modules.empty())
        return explainEmptiness(tr("No headroom has been recorded."));
    yAxis->setRange(-0.5, static_cast<double>(m_modules.size()) - 0.5);
    (new HeadroomCells(this, ranges, m_rows, m_modules.size(), m_training.current()->report.stepCount()))
        ->setLayer("cells");
    for (const auto& [name, headroom] : {std::pair{tr("10,000×"), 1e4}, {tr("2×"), 2.0}, {tr("overflow"), 0.0}})
        addMarks(name, {QCPScatterStyle::ssSquare, headroomColor(headroom), headroomColor(headroom), 9})->addToLegend();
}

/// Names as many rows as have room, and always the marked module's.
void HeadroomMap::nameRows()
{
    const QFontMetrics metrics(yAxis->tickLabelFont());
    const auto rows = std::ssize(m_modules);
    const std::ptrdiff_t apart = rows * (metrics.height() + 2) / std::max(axisRect()->height(), 1) + 1;
    const std::ptrdiff_t selected = static_cast<std::ptrdiff_t>(m_marked.value_or(m_modules.size()));
    const auto ticker = QSharedPointer<QCPAxisTickerText>::create();
    for (std::ptrdiff_t row = selected < rows ? selected % apart : 0; row < rows; row += apart) {
        const QString name = qt(m_modelState.nameOf({Item::Kind::Module, m_modules[static_cast<std::size_t>(row)]}));
        const QString mark = row == selected ? QStringLiteral("▸ ") : QString();
        ticker->addTick(static_cast<double>(row),
                        mark + metrics.elidedText(name, Qt::ElideLeft,
                                                  axisRect()->margins().left() - 10 - metrics.horizontalAdvance(mark)));
    }
    yAxis->setTicker(ticker);
    axisRect()->update(QCPLayoutElement::upPreparation);
}

std::optional<std::size_t> HeadroomMap::moduleAt(int step, int y) const
{
    const std::optional<std::size_t> column = columnAt(step);
    if (!column || y < axisRect()->top() || y > axisRect()->bottom())
        return std::nullopt;
    const std::vector<double>& headroom = m_training.ranges().headroom[*column];
    std::optional<std::size_t> found;
    const int first = qRound(yAxis->pixelToCoord(y));
    const int last = qRound(yAxis->pixelToCoord(y + 1));
    for (std::size_t module = 0; module < m_rows.size(); ++module) {
        if (std::cmp_greater_equal(m_rows[module], first) && std::cmp_less_equal(m_rows[module], last) &&
            (!found || std::isnan(headroom[*found]) || headroom[module] < headroom[*found]))
            found = module;
    }
    return found;
}

std::vector<std::string> HeadroomMap::describe(int point) const
{
    const std::optional<std::size_t> module = moduleAt(point, hoveredAt().y());
    return module ? describeRange(point, *module) : std::vector{toolTip().toStdString()};
}

} // namespace halfwise
