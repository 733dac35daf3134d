#include "app/gui/quality/MeasureBar.h"

#include "app/gui/widgets/PathField.h"
#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

#include <QBoxLayout>
#include <QIntValidator>
#include <QMenu>

namespace halfwise {

MeasureBar::MeasureBar(QWidget* parent) : QWidget(parent)
{
    m_metrics->setObjectName("metrics");
    m_metrics->setText(tr("Usual Metrics"));
    m_metrics->setToolTip(tr("With none chosen, Halfwise takes those that suit the model and the data."));
    m_metrics->setMenu(new QMenu(m_metrics));
    for (const MetricInfo& metric : kMetrics) {
        QAction* action = m_metrics->menu()->addAction(qt(metric.name) + '\t' + qt(metric.meaning));
        action->setObjectName(qt(metric.name));
        action->setCheckable(true);
        connect(action, &QAction::toggled, this, [this] {
            const std::size_t count = checkedMetrics().size();
            m_metrics->setText(count == 0 ? tr("Usual Metrics") : qt(formatCount(count, "Metric", "Metrics")));
            emit edited();
        });
    }
    auto* layout = new QHBoxLayout(this);
    layout->setContentsMargins({});
    layout->addWidget(m_metrics);
    layout->addSpacing(4);
    const auto add = [&](QLineEdit* field, const char* name, const QString& label, const QString& example,
                         const QString& help) {
        field->setObjectName(name);
        field->setPlaceholderText(example);
        field->setToolTip("<p>" + help.toHtmlEscaped() + "</p>");
        field->setMinimumWidth(fontMetrics().horizontalAdvance("00000"));
        addLabelled(*layout, label, field);
        connect(field, &QLineEdit::textChanged, this, &MeasureBar::edited);
        connect(field, &QLineEdit::returnPressed, this, &MeasureBar::returnPressed);
    };
    add(m_own, "ownMetric", tr("Own metric"), "file.py:function",
        tr("Your function(output, target), which returns a batch's number"));
    add(m_requirements, "requirements", tr("Require"), "kl<=0.01",
        tr("Bounds such as accuracy>=0.9, with commas between"));
    add(m_tokens, "maxNewTokens", tr("New tokens"), "64", tr("The most tokens to generate for each prompt"));
    m_tokens->setValidator(new QIntValidator(1, 1'000'000, m_tokens));
    m_tokens->setFixedWidth(fontMetrics().horizontalAdvance("000000"));
}

std::vector<std::string> MeasureBar::checkedMetrics() const
{
    std::vector<std::string> names;
    for (const QAction* action : m_metrics->menu()->actions()) {
        if (action->isChecked())
            names.push_back(action->objectName().toStdString());
    }
    return names;
}

Measure MeasureBar::measure() const
{
    Measure measure{checkedMetrics(), Requirement::parseList(m_requirements->text().toStdString()),
                    m_tokens->text().toUInt()};
    if (const std::string own = typedPath(m_own->text()); !own.empty())
        measure.metrics.push_back(own);
    measure.check();
    return measure;
}

} // namespace halfwise
