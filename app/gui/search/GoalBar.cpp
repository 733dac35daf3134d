#include "app/gui/search/GoalBar.h"

#include "app/gui/widgets/Style.h"
#include "core/base/ByteSize.h"
#include "core/base/Error.h"
#include "core/base/Text.h"

#include <QBoxLayout>

namespace halfwise {

GoalBar::GoalBar(QWidget* rounding, QWidget* parent) : QWidget(parent)
{
    m_kind->setObjectName("goalKind");
    m_kind->setAccessibleName(tr("Goal"));
    m_kind->addItems({tr("Error up to"), tr("Size up to"), tr("Require"), tr("Low-bit budget")});
    m_kind->setToolTip(
        tr("<p>The smallest plan within an error or a requirement, or the most exact one within a size. "
           "A low-bit budget picks a format for each linear layer, as does a size that 16 bits cannot reach.</p>"));
    prepare(m_tolerance, "tolerance", tr("Tolerance"), 9,
            tr("The outputs' relative L2 error that no batch may exceed, such as 1%"));
    prepare(m_size, "maxBytes", tr("Size"), 9, tr("The most that the weights may take, such as 500 MB"));
    prepare(m_requirements, "searchRequirements", tr("Requirements"), 16,
            tr("Bounds on metrics over all the data, with commas between. Name a function of your own on the Quality "
               "page."));
    m_requirements->setText("agreement>=0.99");
    m_tolerance->setText("1%");
    m_size->setPlaceholderText("500 MB");

    QWidget* dtypeFields = buildDTypeFields();
    QWidget* budgetFields = buildBudgetFields(rounding);
    auto* layout = new QHBoxLayout(this);
    layout->setContentsMargins(4, 0, 0, 0);
    for (QWidget* field : std::initializer_list<QWidget*>{m_kind, m_tolerance, m_size, m_requirements})
        layout->addWidget(field);
    layout->addWidget(dtypeFields, 1);
    layout->addWidget(budgetFields, 1);
    const auto showFields = [=, this](int kind) {
        m_tolerance->setVisible(kind == Tolerance);
        m_size->setVisible(kind == Size || kind == Budget);
        m_requirements->setVisible(kind == Requirements);
        dtypeFields->setVisible(kind != Budget);
        budgetFields->setVisible(kind == Budget);
    };
    showFields(Tolerance);
    connect(m_kind, &QComboBox::currentIndexChanged, this, showFields);
    connect(m_kind, &QComboBox::activated, this, &GoalBar::edited);
    connect(m_kind, &QComboBox::activated, this, [this](int kind) {
        (kind == Tolerance ? m_tolerance : kind == Requirements ? m_requirements : m_size)->setFocus();
    });
}

void GoalBar::prepare(QLineEdit* field, const char* name, const QString& title, int digits, const QString& explanation)
{
    field->setObjectName(name);
    field->setAccessibleName(title);
    field->setFixedWidth(fontMetrics().horizontalAdvance('0') * digits + 8);
    field->setToolTip("<p>" + explanation + "</p>");
    connect(field, &QLineEdit::returnPressed, this, &GoalBar::returnPressed);
    connect(field, &QLineEdit::textChanged, this, &GoalBar::edited);
}

QWidget* GoalBar::buildDTypeFields()
{
    m_target->setObjectName("target");
    m_target->addItems({"fp16", "bf16"});
    m_target->setToolTip(tr("Each module goes to this dtype or to fp32."));
    prepare(m_headroom, "headroom", tr("Headroom"), 4,
            tr("How many times larger the values may get on other data before they overflow"));
    m_headroom->setText(QString::number(SearchGoal().headroom));
    m_ignoresLoss->setText(tr("Ignore the loss"));
    m_ignoresLoss->setToolTip(tr("<p>Leaves a loss that the model returns out of the error. One that is near zero has "
                                 "a large relative error.</p>"));
    auto* fields = new QWidget;
    auto* layout = new QHBoxLayout(fields);
    layout->setContentsMargins(4, 0, 0, 0);
    addLabelled(*layout, tr("Target"), m_target);
    addLabelled(*layout, tr("Headroom"), m_headroom);
    layout->addWidget(m_ignoresLoss);
    layout->addStretch();
    return fields;
}

QWidget* GoalBar::buildBudgetFields(QWidget* rounding)
{
    prepare(m_formats, "searchFormats", tr("Formats"), 8,
            tr("The formats to choose among, with commas between, such as int4_g64_asym,int8. Left empty, they are the "
               "integer formats that fit the model."));
    m_formats->setMaximumWidth(QWIDGETSIZE_MAX);
    m_formats->setPlaceholderText(tr("Any integer format"));
    m_metric->setObjectName("searchMetric");
    m_metric->setAccessibleName(tr("Judge by"));
    m_metric->setToolTip(
        tr("<p>What picks the winner among the plans that are run: their KL divergence on the search's "
           "samples, a metric on all the data, or the metrics and requirements of the Quality page.</p>"));
    m_metric->addItem(tr("by KL"));
    for (const MetricInfo& metric : kMetrics)
        m_metric->addItem(tr("by %1").arg(metric.name == "kl" ? tr("KL on all data") : qt(metric.name)),
                          qt(metric.name));
    m_metric->addItem(tr("as Quality does"));
    auto* fields = new QWidget;
    auto* layout = new QHBoxLayout(fields);
    layout->setContentsMargins({});
    layout->addWidget(m_formats, 1);
    addLabelled(*layout, tr("Rounding"), rounding);
    layout->addWidget(m_metric);
    return fields;
}

void GoalBar::showSizeOf(const SearchGoal& goal)
{
    if (!goal.maxBytes)
        return;
    m_kind->setCurrentIndex(goal.budget ? Budget : Size);
    if (parseByteSize(m_size->text().toStdString()) != goal.maxBytes)
        m_size->setText(qt(formatBytes(*goal.maxBytes)));
}

SearchGoal GoalBar::goal(const Measure& measure) const
{
    const int kind = m_kind->currentIndex();
    SearchGoal goal;
    if (kind == Size || kind == Budget)
        goal.maxBytes = SearchGoal::parseSize(m_size->text().toStdString());
    if (kind == Budget) {
        const std::string names = m_formats->text().trimmed().toStdString();
        const auto formats = names.empty() ? std::vector<LowBitFormat>() : LowBitFormat::parseList(names);
        goal.budget = LowBitBudget{{formats.begin(), formats.end()}};
        if (m_metric->currentData().isValid())
            goal.measure = {{m_metric->currentData().toString().toStdString()}, {}, measure.maxNewTokens};
        else if (m_metric->currentIndex() > 0)
            goal.measure = measure;
        if (m_metric->currentIndex() > 0 && goal.measure == Measure())
            throw badInput("Choose metrics or a requirement on the Quality page first, or name a metric here.");
        return goal;
    }
    goal.target = SearchGoal::parseTarget(m_target->currentText().toStdString());
    goal.headroom = SearchGoal::parseHeadroom(m_headroom->text().toStdString());
    goal.ignoresLoss = m_ignoresLoss->isChecked();
    if (kind == Tolerance)
        goal.tolerance = SearchGoal::parseTolerance(m_tolerance->text().toStdString());
    if (kind == Requirements)
        goal.measure.requirements = Requirement::parseList(m_requirements->text().toStdString());
    if (!goal.measure.requirements.empty())
        goal.measure = {measure.metrics, goal.measure.requirements, measure.maxNewTokens};
    return goal;
}

} // namespace halfwise
