#include "app/gui/benchmark/BenchmarkPanel.h"

#include "app/gui/widgets/Banner.h"
#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

#include <QGridLayout>
#include <QPainter>
#include <QScrollArea>

namespace halfwise {
namespace {

/// A figure, written over a bar of its size.
class Bar : public QLabel
{
public:
    Bar(const QString& text, double share, const QColor& color) : QLabel(text), m_share(share), m_color(color)
    {
        setMargin(3);
        setIndent(4);
    }

protected:
    void paintEvent(QPaintEvent* event) override
    {
        const QColor color = isEnabled() ? m_color : palette().mid().color();
        QPainter(this).fillRect(QRectF(0, 0, width() * m_share, height()),
                                tinted(palette().base().color(), color, 0.35));
        QLabel::paintEvent(event);
    }

private:
    double m_share;
    QColor m_color;
};

void addRows(QGridLayout& grid, const BenchmarkReport& report, const BenchmarkComparison& comparison)
{
    int row = grid.rowCount();
    const bool onCpu = report.isOnCpu();
    grid.addWidget(new QLabel("<b>" + qt(comparison.title()) + "</b>"), row, 0);
    grid.addWidget(mutedLabel(onCpu ? BenchmarkPanel::tr("Peak memory, estimated") : BenchmarkPanel::tr("Peak memory")),
                   row, 1);
    grid.addWidget(mutedLabel(onCpu ? BenchmarkPanel::tr("Time on this CPU") : BenchmarkPanel::tr("Time")), row, 2);
    grid.addWidget(mutedLabel(BenchmarkPanel::tr("Casts")), row, 3, Qt::AlignRight);

    double mostBytes = 1;
    double mostSeconds = 0;
    for (const BenchmarkVariant* variant : comparison.all()) {
        mostBytes = std::max(mostBytes, static_cast<double>(variant->peakBytes));
        mostSeconds = std::max(mostSeconds, variant->seconds);
    }
    for (const BenchmarkVariant* variant : comparison.all()) {
        grid.addWidget(new QLabel(qt(report.labelOf(*variant))), ++row, 0);
        if (!variant->isMeasured()) {
            grid.addWidget(mutedLabel(BenchmarkPanel::tr("failed")), row, 1);
            continue;
        }
        const QColor color = variant == &comparison.plan ? QPalette().highlight().color() : QPalette().mid().color();
        const auto withRatio = [&](const std::string& text, double value, double base) {
            const std::string ratio = variant == &comparison.fp32 ? "" : formatRatio(value, base);
            return qt(ratio.empty() ? text : text + "  (" + ratio + ")");
        };
        const auto bytes = static_cast<double>(variant->peakBytes);
        grid.addWidget(
            new Bar(withRatio(formatBytes(variant->peakBytes), bytes, static_cast<double>(comparison.fp32.peakBytes)),
                    bytes / mostBytes, color),
            row, 1);
        grid.addWidget(
            new Bar(withRatio(formatSeconds(variant->seconds), variant->seconds, onCpu ? 0 : comparison.fp32.seconds),
                    onCpu ? 0 : variant->seconds / mostSeconds, color),
            row, 2);
        grid.addWidget(new QLabel(qt(formatCount(variant->casts))), row, 3, Qt::AlignRight);
    }
    auto* verdict = new Banner(Banner::Closing::Never);
    verdict->setObjectName("benchmarkVerdict");
    grid.addWidget(verdict, ++row, 0, 1, -1);
    verdict->display(qt(report.verdict(comparison)), report.disappoints(comparison) ? severityColor(Severity::Warning)
                                                     : onCpu                        ? severityColor(Severity::Note)
                                                                                    : successColor());
    grid.addItem(new QSpacerItem(1, 8), ++row, 0);
}

} // namespace

BenchmarkPanel::BenchmarkPanel(const ModelState& modelState, const PlanState& plan, const BenchmarkState& benchmark,
                               ComparisonController& controller, QWidget* parent)
    : QWidget(parent), m_modelState(modelState), m_plan(plan), m_benchmark(benchmark), m_controller(controller)
{
    m_measure->setObjectName("measureNow");
    m_measure->setText(tr("▶ Measure"));
    m_hint->setObjectName("benchmarkHint");
    m_hint->setMinimumWidth(1);
    auto* controls = new QHBoxLayout;
    controls->addWidget(m_measure);
    controls->addSpacing(4);
    controls->addWidget(m_hint, 1);
    m_layout->setContentsMargins(0, 4, 0, 0);
    m_layout->setSpacing(4);
    m_layout->addLayout(controls);

    connect(m_measure, &QPushButton::clicked, this, &BenchmarkPanel::measureRequested);
    connect(&modelState, &ModelState::opened, this, &BenchmarkPanel::showReport);
    connect(&benchmark, &BenchmarkState::changed, this, &BenchmarkPanel::showReport);
    connect(&plan, &PlanState::changed, this, &BenchmarkPanel::refresh);
    connect(&controller.jobs(), &JobQueue::busyChanged, this, &BenchmarkPanel::refresh);
    showReport();
}

void BenchmarkPanel::showReport()
{
    auto* page = new QWidget;
    auto* grid = new QGridLayout(page);
    grid->setHorizontalSpacing(16);
    grid->setVerticalSpacing(4);
    grid->setColumnStretch(1, 1);
    grid->setColumnStretch(2, 1);
    if (const BenchmarkReport* report = m_benchmark.report()) {
        for (const BenchmarkComparison& comparison : report->comparisons)
            addRows(*grid, *report, comparison);
        for (const std::string& note : report->notes()) {
            QLabel* label = mutedLabel(qt(note));
            label->setWordWrap(true);
            grid->addWidget(label, grid->rowCount(), 0, 1, -1);
        }
        grid->setRowStretch(grid->rowCount(), 1);
    } else {
        auto* advice =
            new QLabel(tr("Measure to see the time and the peak memory of the plan in plain PyTorch, beside "
                          "fp32 and autocast,\nfor inference and for a training step. Casts can make a plan slower."));
        advice->setAlignment(Qt::AlignCenter);
        advice->setWordWrap(true);
        grid->addWidget(advice, 0, 0, 1, 3);
    }
    auto* area = new QScrollArea;
    area->setAccessibleName(tr("Time and memory"));
    area->setBackgroundRole(QPalette::Base);
    area->setWidgetResizable(true);
    area->setWidget(page);
    delete std::exchange(m_results, area);
    m_layout->addWidget(area, 1);
    refresh();
}

void BenchmarkPanel::refresh()
{
    m_measure->setEnabled(m_controller.canUseSource() && !m_plan.current().hasFormats());
    m_results->setEnabled(!m_benchmark.isStale());
    m_hint->setText(!m_modelState.model().source
                        ? tr("Measuring needs the live model. Open it by its name or its code.")
                    : m_plan.current().hasFormats()
                        ? tr("Measuring takes no low-bit formats, whose speed depends on the server's kernels.")
                    : m_benchmark.isStale() ? tr("The plan has changed since this was measured.")
                                            : QString());
}

} // namespace halfwise
