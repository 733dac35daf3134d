#include "app/gui/widgets/plots/LossPlot.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

namespace halfwise {
namespace {

/// Numbers the batches from 1.
class BatchTicker : public QCPAxisTicker
{
protected:
    double getTickStep(const QCPRange& range) override { return std::ceil(range.size() / 6); }
    QString getTickLabel(double tick, const QLocale& /*locale*/, QChar /*format*/, int /*precision*/) override
    {
        return QString::number(qRound(tick) + 1);
    }
};

} // namespace

LossPlot::LossPlot(const ModelState& modelState, const RunState& run, QWidget* parent)
    : ReportPlot(modelState, run, tr("Loss per batch"), parent)
{
    xAxis->setTicker(QSharedPointer<BatchTicker>::create());
    yAxis->ticker()->setTickCount(3);
    yAxis->setNumberFormat("g");
    yAxis->setNumberPrecision(4);
}

int LossPlot::populate(const RunReport& report)
{
    xAxis->setVisible(report.loss().has_value());
    if (!report.loss()) {
        explainEmptiness(tr("This model returns no loss.\nGive halfwise.capture a loss and targets."));
        return 0;
    }
    const QColor red = severityColor(Severity::Error);
    const QColor muted = mutedText(palette());
    const QColor strong = palette().color(QPalette::Text);
    QCPGraph* reference = addMarks(tr("reference"), {QCPScatterStyle::ssCircle, muted, 11});
    QCPGraph* planned = addMarks(tr("plan"), {QCPScatterStyle::ssDisc, strong, 6});
    QCPGraph* broken = addMarks(tr("inf or NaN"), {QCPScatterStyle::ssCross, red, 8});
    QCPGraph* rings = addMarks({}, {QCPScatterStyle::ssCrossCircle, muted, 13});

    std::optional<QCPRange> range;
    for (const auto& [graph, field] :
         {std::pair{reference, &BatchReport::referenceLoss}, {planned, &BatchReport::loss}}) {
        for (std::size_t batch = 0; batch < report.batches.size(); ++batch) {
            const std::optional<double> loss = report.batches[batch].*field;
            if (loss)
                graph->addData(static_cast<double>(batch), std::isfinite(*loss) ? *loss : qQNaN());
            if (loss && std::isfinite(*loss))
                range = range.value_or(QCPRange(*loss, *loss)).expanded(QCPRange(*loss, *loss));
        }
    }
    const QCPRange seen = range.value_or(QCPRange(0, 1));
    const double margin = std::max({seen.size() * 0.2, std::abs(seen.upper) * 0.02, 1e-12});
    yAxis->setRange(seen.lower - margin, seen.upper + margin * 1.5);
    for (std::size_t batch = 0; batch < report.batches.size(); ++batch) {
        if (!std::isfinite(report.batches[batch].loss.value_or(0)))
            broken->addData(static_cast<double>(batch), seen.upper + margin);
        if (!std::isfinite(report.batches[batch].referenceLoss.value_or(0))) // its ring, around any cross of the plan's
            rings->addData(static_cast<double>(batch), seen.upper + margin);
    }
    for (QCPGraph* graph : {planned, reference, broken}) {
        if (graph->dataCount() > (graph == planned ? broken->dataCount() : 0))
            graph->addToLegend();
    }
    return static_cast<int>(report.batches.size());
}

std::vector<std::string> LossPlot::describePoint(const RunReport& report, int point) const
{
    const BatchReport& batch = report.batches[static_cast<std::size_t>(point)];
    const auto line = [](const char* name, std::optional<double> value) {
        return value ? name + formatNumber(*value, 5) : std::string();
    };
    return {"Batch " + std::to_string(point + 1), line("Loss: ", batch.loss),
            line("Reference's loss: ", batch.referenceLoss), batch.error ? "Error: " + errorText(*batch.error) : ""};
}

} // namespace halfwise
