#include "app/gui/weights/WeightsPanel.h"

#include "app/gui/weights/Coarseness.h"
#include "app/gui/weights/WeightTable.h"
#include "app/gui/widgets/Style.h"
#include "app/gui/widgets/WeightDamage.h"
#include "core/base/Escaping.h"
#include "core/base/Text.h"
#include "core/checkpoint/encoded/Encoded.h"

#include <QTabBar>

namespace halfwise {

WeightsPanel::WeightsPanel(WindowState& state, WeightScan& scan, QWidget* parent)
    : QWidget(parent), m_state(state), m_scan(&scan)
{
    m_coarseness->setObjectName("coarseness");
    m_verdict->setObjectName("weightVerdict");
    m_stop->setObjectName("stopScan");
    m_stop->setText(tr("Stop"));
    m_verdict->layout()->addWidget(m_stop);
    m_formats->setObjectName("matrixFormats");
    m_formats->setSelectionMode(QTableView::NoSelection);
    m_views->setObjectName("weightViews");
    m_views->setDocumentMode(true);
    m_views->setTabPosition(QTabWidget::South);
    m_views->tabBar()->setAccessibleName(tr("Views of the selection"));
    m_views->addTab(m_plot, tr("Magnitudes"));
    m_views->addTab(m_formats, tr("In Low-Bit Formats"));
    QSplitter* selection = splitterOf(Qt::Horizontal, {{m_casts, 42}, {m_views, 58}});
    QSplitter* page = splitterOf(
        Qt::Vertical, {{selection, 40}, {new WeightTable(state.model, state.plan, state.selection, *m_scan), 60}});
    QVBoxLayout* layout = panelLayout(this);
    layout->addWidget(m_coarseness);
    layout->addWidget(m_verdict);
    layout->addWidget(page, 1);

    connect(&state.model, &ModelState::opened, this, &WeightsPanel::refresh);
    connect(&state.model, &ModelState::opened, this, &WeightsPanel::showCoarseness);
    connect(m_scan, &WeightScan::changed, this, &WeightsPanel::refresh);
    connect(m_stop, &QPushButton::clicked, this, [this] { m_scan->isStopped() ? m_scan->resume() : m_scan->stop(); });
    connect(&state.plan, &PlanState::changed, this, &WeightsPanel::showVerdict);
    connect(&state.selection, &Selection::changed, this, &WeightsPanel::showSelection);
    connect(&state.plan, &PlanState::changed, this, &WeightsPanel::showFormats);
    connect(&m_formatScan, &FormatScan::changed, this, &WeightsPanel::showFormats);
    connect(m_views, &QTabWidget::currentChanged, this, &WeightsPanel::showFormats);
}

void WeightsPanel::showEvent(QShowEvent* /*event*/)
{
    refresh();
}

void WeightsPanel::refresh()
{
    if (!isVisible() || !m_state.model.tree() || m_state.model.isRecord())
        return;
    m_scan->start();
    showVerdict();
    showSelection();
}

void WeightsPanel::showCoarseness()
{
    if (const std::optional<Coarseness> found = Coarseness::of(*m_state.model.tree()))
        m_coarseness->display(
            found->summary, colorNamed(found->encoding), tr("List Them in the Tree"),
            [this, filter = "stored:" + qt(found->encoding)] { emit m_state.selection.filterWanted(filter); });
    else
        m_coarseness->hide();
}

void WeightsPanel::showVerdict()
{
    if (!isVisible())
        return;
    if (const Model& model = m_state.model.model(); !model.hasWeightsHere()) {
        m_verdict->setMark({}, {}, {});
        m_stop->hide();
        m_verdict->display(tr("The weights are on %1. A run reports those that overflow. For all their figures, run "
                              "there:\nhalfwise inspect %2 --stats")
                               .arg(qt(model.server->host), qt(shellWord(model.file.string()))),
                           severityColor(Severity::Note));
        return;
    }
    const auto [overflows, flushed, nonFinite, beyondHalf, undecodable, changes] = m_scan->risks();
    m_verdict->setMark(
        m_scan->isFinished() || m_scan->isStopped() ? "" : tr("Scanning: %1%").arg(qFloor(100 * m_scan->fraction())),
        {}, mutedText(palette()));

    m_stop->setText(m_scan->isStopped() ? tr("Scan Again") : tr("Stop"));

    const auto pointTo = [this](const WeightTally& tally, const QString& text, Severity severity) {
        m_verdict->display(text.arg(tally.describe(m_state.model)), severityColor(severity),
                           tally.tensors.size() == 1 ? tr("Select Tensor") : tr("Select Next"),
                           [this, items = tally.tensors] {
                               const auto current = std::find(items.begin(), items.end(), m_state.selection.item());
                               m_state.selection.select(items.end() - current > 1 ? current[1] : items[0]);
                           });
    };
    const std::vector<Finding>* damage = m_scan->damage();
    m_stop->setVisible(!m_scan->isFinished() || m_scan->isSeekingDamage());
    if (!m_scan->failure().isEmpty())
        m_verdict->display(m_scan->failure(), severityColor(Severity::Error));
    else if (overflows.values > 0)
        pointTo(overflows, tr("The plan makes %1 infinite."), Severity::Error);
    else if (damage && !damage->empty())
        showWeightDamage(*m_verdict, *damage, m_state.plan);
    else if (nonFinite.values > 0)
        pointTo(nonFinite, tr("The file already holds inf or NaN: %1."), Severity::Warning);
    else if (undecodable.values > 0)
        pointTo(undecodable, tr("Halfwise cannot decode %1, so the figures leave those out."), Severity::Warning);
    else if (!m_scan->isFinished())
        m_verdict->display(m_scan->isStopped() ? tr("The scan was stopped, so the figures below leave weights out.")
                                               : tr("The figures below fill in as the weights are read."),
                           severityColor(Severity::Note));
    else if (m_state.plan.hasEncodings() && !changes) // the banner above has the answer
        m_verdict->hide();
    else if (!m_state.plan.resolution().formats.empty())
        m_verdict->display(tr("No weight overflows its dtype. Select a matrix to see what its format does to it."),
                           successColor());
    else if (changes)
        m_verdict->display(tr("No weight overflows under the plan. %1")
                               .arg(flushed.values > 0
                                        ? tr("It flushes %1 to zero.").arg(flushed.describe(m_state.model))
                                        : tr("None is flushed to zero.")),
                           damage ? successColor() : severityColor(Severity::Note));
    else if (beyondHalf.values > 0)
        pointTo(beyondHalf, tr("fp16 would make %1 infinite."), Severity::Warning);
    else
        m_verdict->display(tr("No weight would overflow in fp16. Only a run can tell that of the activations."),
                           successColor());
}

void WeightsPanel::showSelection()
{
    if (!isVisible())
        return;
    const Item item = m_state.selection.item().value_or(Item());
    const WeightProfile profile = m_scan->ofSubtree(item);
    m_casts->display(item == Item() ? tr("All weights") : qt(m_state.model.nameOf(item)), profile);
    m_plot->display({profile.exponents,
                     profile.count,
                     profile.count > 0 ? tr("Every value is zero, inf or NaN.")
                     : item.kind == Item::Kind::Tensor && isUndecodable(m_state.model.tree()->tensors()[item.index])
                         ? tr("Halfwise cannot decode its format.")
                     : m_scan->isFinished() ? tr("There are no fp16, bf16, fp32 or fp64 values here.")
                     : !m_state.model.model().hasWeightsHere() ? tr("The values are on the server.")
                                                               : tr("The scan has not come this far."),
                     DType::Fp16,
                     {},
                     1,
                     profile.infinities + profile.nans});
    showFormats();
}

void WeightsPanel::showFormats()
{
    if (!isVisible() || m_views->currentWidget() != m_formats)
        return;
    const Item item = m_state.selection.item().value_or(Item());
    const bool isMatrix = m_formatScan.measure(item);
    m_formats->display({isMatrix ? m_formatScan.effects() : FormatScan::Effects(),
                        {},
                        Precision::named(m_state.plan.plannedAs(item)),
                        !isMatrix                          ? tr("Select a matrix to see what each format does to it.")
                        : m_formatScan.failure().isEmpty() ? tr("The matrix is being rounded.")
                                                           : m_formatScan.failure()});
}

} // namespace halfwise
