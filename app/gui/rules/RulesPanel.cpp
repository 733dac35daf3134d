#include "app/gui/rules/RulesPanel.h"

#include "app/gui/widgets/MoveActions.h"
#include "app/gui/widgets/Style.h"

#include <QBoxLayout>
#include <QHeaderView>

namespace halfwise {

RulesPanel::RulesPanel(const ModelState& modelState, PlanState& plan, QWidget* parent)
    : QWidget(parent), m_model(modelState, plan)
{
    m_table->setObjectName("rules");
    m_table->setAccessibleName(tr("The plan's rules"));
    m_table->setModel(&m_model);
    styleAsList(*m_table);
    m_table->setFrameShape(QFrame::StyledPanel);
    m_table->setIconSize(QSize(1, 1) * (fontMetrics().height() * 0.65));
    m_table->setEditTriggers(QTableView::DoubleClicked | QTableView::EditKeyPressed);
    m_table->setMinimumHeight(fontMetrics().height() * 2);
    QHeaderView& header = *m_table->horizontalHeader();
    header.hide();
    header.setSectionResizeMode(RulesModel::Match, QHeaderView::Stretch);
    const auto fitPrecisions = [this, &header, &plan] {
        const char* widest = plan.current().hasFormats() ? "int4_g128_asym" : "fp16";
        header.resizeSection(RulesModel::Type, fontMetrics().horizontalAdvance(widest) + fontMetrics().height() * 2);
    };
    connect(&modelState, &ModelState::opened, this, fitPrecisions);
    connect(&plan, &PlanState::changed, this, fitPrecisions);
    m_new->setObjectName("newRule");
    m_new->setAccessibleName(tr("New rule"));
    m_new->setPlaceholderText(tr("Add a rule, such as *.norm=fp32"));
    m_new->setToolTip(
        tr("MATCH=DTYPE or MATCH=FORMAT, where MATCH is a glob over names, type:CLASS, own:GLOB or input:NAME"));
    m_problem->setObjectName("ruleProblem");

    auto* heading = new QHBoxLayout;
    heading->setSpacing(2);
    heading->addWidget(m_new, 1);
    const QList<QAction*> actions = buildActions(plan);
    for (QAction* action : actions) {
        auto* button = new QToolButton;
        button->setDefaultAction(action);
        button->setAccessibleName(action->text());
        button->setFocusPolicy(Qt::NoFocus); // the table holds the actions' shortcuts
        heading->addWidget(button);
    }
    QVBoxLayout* layout = panelLayout(this);
    layout->addLayout(heading);
    layout->addWidget(m_problem);
    layout->addWidget(m_table);

    const auto enable = [=, this] {
        for (QAction* action : m_table->actions())
            action->setEnabled(m_table->selectionModel()->hasSelection());
    };
    enable();
    connect(m_table->selectionModel(), &QItemSelectionModel::selectionChanged, this, enable);
    connect(&m_model, &RulesModel::modelReset, this, enable);
    connect(&m_model, &RulesModel::modelReset, m_table, &QTableView::scrollToBottom);
    connect(&m_model, &RulesModel::refused, this,
            [this](const QString& message) { m_problem->display(message, severityColor(Severity::Error)); });
    connect(&modelState, &ModelState::opened, m_problem, &Banner::hide);
    connect(&plan, &PlanState::changed, m_problem, &Banner::hide);
    connect(m_new, &QLineEdit::returnPressed, this, [this] {
        const auto add = [&](std::vector<Rule>& rules) { rules.push_back(Rule::parse(m_new->text().toStdString())); };
        if (!m_new->text().isEmpty() && m_model.edit(tr("add a rule"), add))
            m_new->clear();
    });
}

QList<QAction*> RulesPanel::buildActions(const PlanState& plan)
{
    m_table->setContextMenuPolicy(Qt::ActionsContextMenu);
    const auto add = [this](const QString& text, const QString& sign, const QKeySequence& key, const auto& slot) {
        QAction* action = m_table->addAction(text, key, this, slot);
        action->setShortcutContext(Qt::WidgetShortcut);
        action->setIconText(sign);
        action->setToolTip(text);
        return action;
    };
    const auto setTo = [this](Precision precision) {
        m_model.edit(tr("edit a rule"), [&](std::vector<Rule>& rules) {
            for (const std::size_t rule : selectedRules())
                rules[rule].precision = precision;
        });
    };
    for (const LaneStyle& lane : kLanes)
        add(tr("Set to %1").arg(qt(lane.precision.name())), {}, Qt::Key(lane.key),
            [setTo, &lane] { setTo(lane.precision); });
    addFormatMenu(*m_table, tr("Set to a Format"), plan, setTo);
    m_table->addAction(QString())->setSeparator(true);
    return {add(tr("Move Up"), "↑", Qt::CTRL | Qt::Key_Up, [this] { shift(-1); }),
            add(tr("Move Down"), "↓", Qt::CTRL | Qt::Key_Down, [this] { shift(1); }),
            add(tr("Remove"), "✕", QKeySequence::Delete, [this] {
                const std::vector<std::size_t> gone = selectedRules();
                m_model.edit(tr("remove a rule"), [&](std::vector<Rule>& rules) {
                    for (auto rule = gone.rbegin(); rule != gone.rend(); ++rule)
                        rules.erase(rules.begin() + static_cast<std::ptrdiff_t>(*rule));
                });
                if (!gone.empty())
                    m_table->selectRow(std::min(static_cast<int>(gone[0]), m_model.rowCount({}) - 1));
            })};
}

std::vector<std::size_t> RulesPanel::selectedRules() const
{
    std::vector<std::size_t> rules;
    for (const QModelIndex& row : m_table->selectionModel()->selectedRows())
        rules.push_back(static_cast<std::size_t>(row.row()));
    std::sort(rules.begin(), rules.end());
    return rules;
}

/// Moves the current rule up (-1) or down (1).
void RulesPanel::shift(int direction)
{
    const int from = m_table->currentIndex().row();
    const int to = from + direction;
    const auto swap = [&](std::vector<Rule>& rules) { std::iter_swap(rules.begin() + from, rules.begin() + to); };
    if (std::min(from, to) >= 0 && to < m_model.rowCount({}) && m_model.edit(tr("reorder the rules"), swap))
        m_table->selectionModel()->setCurrentIndex(m_model.index(to, RulesModel::Match),
                                                   QItemSelectionModel::ClearAndSelect | QItemSelectionModel::Rows);
}

} // namespace halfwise
