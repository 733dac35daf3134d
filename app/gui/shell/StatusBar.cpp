#include "app/gui/shell/StatusBar.h"

#include "app/gui/widgets/ProgressRow.h"
#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

#include <QBoxLayout>
#include <QLabel>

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

StatusBar::StatusBar(const ModelState& modelState, const PlanState& plan, JobQueue& jobs, FileTasks& files,
                     QWidget* parent)
    : QStatusBar(parent)
{
    auto* job = new ProgressRow(jobs, ProgressRow::Showing::AtOnce, "cancel");
    job->cancelButton().setShortcut(Qt::Key_Escape);
    auto* outcome = new QLabel;
    auto* size = new QLabel;
    size->setContentsMargins(0, 0, 6, 0);
    size->setMinimumHeight(job->cancelButton().sizeHint().height());

    auto* activity = new QWidget;
    auto* layout = new QHBoxLayout(activity);
    layout->setContentsMargins(6, 0, 0, 0);
    layout->addWidget(job, 1);
    layout->addWidget(new ProgressRow(files, ProgressRow::Showing::IfSlow, "cancelFileTask"), 1);
    layout->addWidget(outcome);
    addWidget(activity, 1);
    addPermanentWidget(size);

    for (const BackgroundWork* work : std::initializer_list<BackgroundWork*>{&jobs, &files}) {
        connect(work, &BackgroundWork::busyChanged, outcome, &QLabel::clear);
        connect(work, &BackgroundWork::cancelled, this, [=] { outcome->setText(tr("Cancelled")); });
    }
    const auto showSize = [size, &modelState, &plan] {
        size->setText(sizeSummary(modelState, plan));
        size->setToolTip(sharesAsHtml(plan.totals(ModuleTree::kRoot).shares()).join("<br>"));
    };
    connect(&modelState, &ModelState::opened, this, showSize);
    connect(&plan, &PlanState::changed, this, showSize);
}

} // namespace halfwise
