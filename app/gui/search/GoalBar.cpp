#include "app/gui/search/GoalBar.h"

#include "app/gui/widgets/Style.h"

#include <QBoxLayout>

namespace halfwise {

GoalBar::GoalBar(QWidget* parent) : QWidget(parent)
{
    m_target->setObjectName("target");
    m_target->addItems({"fp16", "bf16"});
    m_target->setToolTip(tr("Each module goes to this dtype or to fp32."));
    m_kind->setObjectName("goalKind");
    m_kind->setAccessibleName(tr("Goal"));
    m_kind->addItems({tr("Error up to"), tr("Size up to"), tr("Require")});
    m_kind->setToolTip(tr("The smallest plan within an error or a requirement, or the most exact one within a size"));

    const auto prepare = [this](QLineEdit* field, const char* name, const QString& title, int digits,
                                const QString& explanation) {
        field->setObjectName(name);
        field->setAccessibleName(title);
        field->setFixedWidth(fontMetrics().horizontalAdvance('0') * digits + 8);
        field->setToolTip("<p>" + explanation + "</p>");
        connect(field, &QLineEdit::returnPressed, this, &GoalBar::returnPressed);
    };
    prepare(m_tolerance, "tolerance", tr("Tolerance"), 9,
            tr("The outputs' relative L2 error that no batch may exceed, such as 0.01 or 1%"));
    prepare(m_size, "maxBytes", tr("Size"), 9, tr("The most that the weights may take, such as 500 MB"));
    prepare(m_requirements, "searchRequirements", tr("Requirements"), 16,
            tr("Bounds on metrics over all the data, with commas between. Name a function of your own on the Quality "
               "page."));
    m_requirements->setText("agreement>=0.99");
    m_requirements->hide();
    prepare(m_headroom, "headroom", tr("Headroom"), 4,
            tr("How many times larger the values may get on other data before they overflow"));
    m_tolerance->setText("0.01");
    m_size->setPlaceholderText("500 MB");
    m_headroom->setText(QString::number(SearchGoal().headroom));

    auto* layout = new QHBoxLayout(this);
    layout->setContentsMargins(4, 0, 0, 0);
    addLabelled(*layout, tr("Target"), m_target);
    for (QWidget* field : std::initializer_list<QWidget*>{m_kind, m_tolerance, m_size, m_requirements})
        layout->addWidget(field);
    layout->addSpacing(4);
    addLabelled(*layout, tr("Headroom"), m_headroom);
    m_ignoresLoss->setText(tr("Ignore the loss"));
    m_ignoresLoss->setToolTip(tr("<p>Leaves a loss that the model returns out of the error. One that is near zero has "
                                 "a large relative error.</p>"));
    layout->addWidget(m_ignoresLoss);
    layout->addStretch();
    m_size->hide();
    connect(m_kind, &QComboBox::currentIndexChanged, this, [this](int kind) {
        m_tolerance->setVisible(kind == 0);
        m_size->setVisible(kind == 1);
        m_requirements->setVisible(kind == 2);
    });
}

SearchGoal GoalBar::goal() const
{
    SearchGoal goal{SearchGoal::parseTarget(m_target->currentText().toStdString())};
    goal.headroom = SearchGoal::parseHeadroom(m_headroom->text().toStdString());
    goal.ignoresLoss = m_ignoresLoss->isChecked();
    if (m_kind->currentIndex() == 0)
        goal.tolerance = SearchGoal::parseTolerance(m_tolerance->text().toStdString());
    else if (m_kind->currentIndex() == 1)
        goal.maxBytes = SearchGoal::parseSize(m_size->text().toStdString());
    else
        goal.measure.requirements = Requirement::parseList(m_requirements->text().toStdString());
    return goal;
}

} // namespace halfwise
