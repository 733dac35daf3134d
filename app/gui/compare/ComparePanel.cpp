#include "app/gui/compare/ComparePanel.h"

#include "app/gui/widgets/Style.h"

#include <QBoxLayout>
#include <QHeaderView>
#include <QLabel>
#include <QPainter>
#include <QStyledItemDelegate>

namespace halfwise {
namespace {

class ShareDelegate : public QStyledItemDelegate
{
public:
    using QStyledItemDelegate::QStyledItemDelegate;

    void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override
    {
        QStyledItemDelegate::paint(painter, option, index);
        const double width = (option.rect.width() - 14) * index.data(CompareModel::kShareRole).toDouble();
        painter->fillRect(QRectF(option.rect.right() - 2 - width, option.rect.bottom() - 4, width, 3), heatColor(0.8));
    }
};

} // namespace

ComparePanel::ComparePanel(WindowState& state, ComparisonController& controller, QWidget* parent)
    : QWidget(parent), m_state(state), m_controller(controller), m_model(state.plan, state.namedPlans)
{
    const auto set = [this](QPushButton* button, const char* name, const QString& text, const QString& tip, auto slot) {
        button->setObjectName(name);
        button->setText(text);
        button->setToolTip(tip);
        connect(button, &QPushButton::clicked, this, slot);
        return button;
    };
    m_name->setObjectName("planName");
    m_name->setAccessibleName(tr("A name for the current plan"));
    connect(m_name, &QLineEdit::returnPressed, m_keep, &QPushButton::click);
    auto* top = new QHBoxLayout;
    top->addWidget(set(m_run, "runAll", tr("▶ Run All"), tr("Runs each plan that has not run."),
                       [this] { m_controller.compare(false); }));
    top->addWidget(
        set(m_measure, "measureAll", tr("Measure All"),
            tr("Also times each in plain PyTorch, which needs a model that was opened by its name or its code."),
            [this] { m_controller.compare(true); }));
    top->addWidget(set(m_evaluate, "evaluateAll", tr("Evaluate All"),
                       tr("Also takes the Quality page's metrics of each, on all the data."),
                       [this] { m_controller.compare(false, m_state.quality.measure()); }));
    top->addSpacing(16);
    top->addWidget(m_name, 1);
    top->addWidget(set(m_keep, "keepPlan", tr("Keep the Current Plan"),
                       tr("Lists it under that name. Further edits leave it as it is."), &ComparePanel::keepCurrent));
    top->addWidget(set(new QPushButton, "addPlain", tr("Add Plain Plans"), tr("As stored, all fp16 and all bf16"),
                       &ComparePanel::addPlainPlans));
    auto* bottom = new QHBoxLayout;
    bottom->addWidget(
        set(m_use, "usePlan", tr("Use This Plan"), tr("It takes the place of the current plan, as one undo step."),
            [this] { m_state.plan.replace(m_model.plans().at(chosen().value()).plan, tr("use a named plan")); }));
    bottom->addWidget(set(m_remove, "removePlan", tr("Remove"), {}, [this] {
        std::vector<NamedPlan> plans = m_state.namedPlans.all();
        plans.erase(plans.begin() + static_cast<std::ptrdiff_t>(chosen().value()));
        m_state.namedPlans.replace(plans, tr("remove a named plan"));
    }));
    bottom->addWidget(mutedLabel(tr("Named plans are saved with the project.")), 1, Qt::AlignRight);
    buildTable();
    QVBoxLayout* layout = panelLayout(this, 4);
    layout->addLayout(top);
    layout->addWidget(m_table, 1);
    layout->addLayout(bottom);

    connect(&state.model, &ModelState::opened, this, &ComparePanel::refresh);
    connect(&state.plan, &PlanState::changed, this, &ComparePanel::refresh);
    connect(&state.settings, &SettingsState::runChanged, this, &ComparePanel::refresh);
    connect(&state.namedPlans, &NamedPlans::changed, this, &ComparePanel::refresh);
    connect(&controller.jobs(), &JobQueue::busyChanged, this, &ComparePanel::refreshButtons);
}

void ComparePanel::buildTable()
{
    m_table->setObjectName("comparison");
    m_table->setAccessibleName(tr("Plans side by side"));
    m_sorted.setSourceModel(&m_model);
    m_sorted.setSortRole(CompareModel::kSortRole);
    m_table->setModel(&m_sorted);
    sortOnRequest(*m_table);
    m_table->setItemDelegate(new ShareDelegate(m_table));
    styleAsList(*m_table);
    m_table->setSelectionMode(QTableView::SingleSelection);
    m_table->setEditTriggers(QTableView::EditKeyPressed | QTableView::SelectedClicked);
    m_table->verticalHeader()->setDefaultSectionSize(fontMetrics().height() * 2);
    m_table->horizontalHeader()->setSectionResizeMode(PlanFigures::Name, QHeaderView::Stretch);
    int column = PlanFigures::Size;
    for (const char* widest :
         {"999.9 MB", "0.000123", "10.0001", "2 errors and 9 warnings", "Time on a CPU", "Memory, estimated"})
        m_table->horizontalHeader()->resizeSection(column++, fontMetrics().horizontalAdvance(widest) + 20);
    m_table->addAction(QString(), QKeySequence::Delete, m_remove, &QPushButton::click)
        ->setShortcutContext(Qt::WidgetShortcut);
    connect(m_table, &QTableView::activated, m_use, &QPushButton::click);
    connect(m_table->selectionModel(), &QItemSelectionModel::currentRowChanged, this, &ComparePanel::refreshButtons);
}

std::optional<std::size_t> ComparePanel::chosen() const
{
    const int row = m_sorted.mapToSource(m_table->currentIndex()).row();
    return row >= 0 && row < std::ssize(m_state.namedPlans.all()) ? std::optional<std::size_t>(row) : std::nullopt;
}

void ComparePanel::keepCurrent()
{
    const std::string typed = m_name->text().trimmed().toStdString();
    std::vector<NamedPlan> plans = m_state.namedPlans.all();
    plans.push_back(
        {m_state.namedPlans.freeName(typed.empty() ? m_state.plan.current().label() : typed), m_state.plan.current()});
    m_name->clear();
    m_state.namedPlans.replace(plans, tr("name a plan"));
}

void ComparePanel::addPlainPlans()
{
    std::vector<NamedPlan> plans = m_state.namedPlans.all();
    for (const Plan& plain : {Plan(), Plan::uniform(DType::Fp16), Plan::uniform(DType::Bf16)}) {
        if (std::none_of(plans.begin(), plans.end(),
                         [&](const NamedPlan& named) { return named.plan.runsLike(plain); }))
            plans.push_back({m_state.namedPlans.freeName(plain.label()), plain});
    }
    if (plans != m_state.namedPlans.all())
        m_state.namedPlans.replace(plans, tr("add plain plans"));
}

void ComparePanel::showEvent(QShowEvent* /*event*/)
{
    refresh();
}

void ComparePanel::refresh()
{
    if (!isVisible() || !m_state.model.tree())
        return;
    m_model.refresh();
    // Metrics take the room of the columns that are empty.
    const bool hasMetrics = m_model.columnCount({}) > PlanFigures::ColumnCount;
    const bool isTimed =
        std::ranges::any_of(m_model.figures(), [](const auto& plan) { return plan.benchmark.has_value(); });
    for (const int column : {PlanFigures::Time, PlanFigures::Memory})
        m_table->setColumnHidden(column, hasMetrics && !isTimed);
    for (int column = PlanFigures::ColumnCount; column < m_model.columnCount({}); ++column)
        m_table->horizontalHeader()->setSectionResizeMode(column, QHeaderView::ResizeToContents);
    m_name->setPlaceholderText(qt(m_state.plan.current().label()));
    refreshButtons();
}

void ComparePanel::refreshButtons()
{
    const std::vector<PlanFigures>& all = m_model.figures();
    const auto any = [&](const auto& lacks) { return std::any_of(all.begin(), all.end(), lacks); };
    m_run->setEnabled(m_controller.canRunModel() && any([](const auto& plan) { return !plan.run; }));
    m_measure->setEnabled(m_controller.canUseSource() && any([](const auto& plan) { return !plan.benchmark; }));
    m_evaluate->setEnabled(m_controller.canUseSource() && any([this](const auto& plan) {
                               return !plan.evaluation || plan.evaluation->measure() != m_state.quality.measure();
                           }));
    const std::optional<std::size_t> row = chosen();
    m_use->setEnabled(row && m_state.namedPlans.all()[*row].plan != m_state.plan.current());
    m_remove->setEnabled(row.has_value());
}

} // namespace halfwise
