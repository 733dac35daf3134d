#include "app/gui/shell/StatusBar.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

#include <QBoxLayout>
#include <QLabel>
#include <QProgressBar>
#include <QPushButton>

namespace halfwise {
namespace {

QString sizeSummary(const ModelState& modelState, const PlanState& plan)
{
    const std::uint64_t stored = modelState.storedBytes();
    const std::uint64_t planned = plan.totals(ModuleTree::kRoot).allBytes();
    if (planned == stored)
        return StatusBar::tr("%1, as stored").arg(qt(formatBytes(stored)));
    const double share = 100 * static_cast<double>(planned) / static_cast<double>(stored);
    const QString text = StatusBar::tr("%1 under the plan: %2% of the %3 stored")
                             .arg(qt(formatBytes(planned)), qt(formatNumber(share)), qt(formatBytes(stored)));
    const std::size_t layers = plan.resolution().formats.size();
    return layers == 0 ? text
                       : StatusBar::tr("%1, with %2 quantised").arg(text, qt(formatCount(layers, "layer", "layers")));
}

} // namespace

StatusBar::StatusBar(const ModelState& modelState, const PlanState& plan, JobQueue& jobs, QWidget* parent)
    : QStatusBar(parent)
{
    constexpr int kSteps = 1000;
    auto* bar = new QProgressBar;
    bar->setTextVisible(false);
    bar->setFixedSize(fontMetrics().averageCharWidth() * 28, fontMetrics().height() * 3 / 4);
    auto* cancel = new QPushButton(tr("Cancel"));
    cancel->setObjectName("cancel");
    cancel->setShortcut(Qt::Key_Escape);
    auto* stage = new QLabel;
    stage->setTextFormat(Qt::PlainText);
    stage->setMinimumWidth(1);
    auto* size = new QLabel;
    size->setContentsMargins(0, 0, 6, 0);
    size->setMinimumHeight(cancel->sizeHint().height());

    auto* activity = new QWidget;
    auto* layout = new QHBoxLayout(activity);
    layout->setContentsMargins(6, 0, 0, 0);
    for (QWidget* part : std::initializer_list<QWidget*>{bar, cancel, stage})
        layout->addWidget(part);
    layout->setStretchFactor(stage, 1);
    addWidget(activity, 1);
    addPermanentWidget(size);

    const auto showBusy = [=](bool busy) {
        bar->setVisible(busy);
        cancel->setVisible(busy);
        stage->clear();
    };
    showBusy(false);
    connect(&jobs, &JobQueue::busyChanged, this, showBusy);
    connect(&jobs, &JobQueue::cancelled, this, [=] { stage->setText(tr("Cancelled")); });
    connect(&jobs, &JobQueue::progressed, this, [=](double fraction, const QString& text) {
        // A bar paints each value at once, and a pass can report hundreds of them together.
        bar->setUpdatesEnabled(false);
        bar->setRange(0, fraction < 0 ? 0 : kSteps);
        bar->setValue(qRound(fraction * kSteps));
        bar->setUpdatesEnabled(true);
        stage->setText(QString(text).replace('\n', ": "));
    });
    connect(cancel, &QPushButton::clicked, &jobs, &JobQueue::cancel);
    const auto showSize = [size, &modelState, &plan] {
        size->setText(sizeSummary(modelState, plan));
        size->setToolTip(sharesAsHtml(plan.totals(ModuleTree::kRoot).shares()).join("<br>"));
    };
    connect(&modelState, &ModelState::opened, this, showSize);
    connect(&plan, &PlanState::changed, this, showSize);
}

} // namespace halfwise
