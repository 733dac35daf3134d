#include "app/gui/graph/Breadcrumb.h"

#include "app/gui/graph/NodeCaption.h"
#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

#include <QBoxLayout>
#include <QLabel>
#include <QToolButton>

namespace halfwise {

Breadcrumb::Breadcrumb(QWidget* parent) : QWidget(parent)
{
    setAccessibleName(tr("Levels of the graph"));
    setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred); // a deep level must not widen the window
    auto* row = new QHBoxLayout(this);
    row->setContentsMargins({});
    row->setSpacing(0);
}

void Breadcrumb::clear()
{
    m_levels.clear();
    while (const std::unique_ptr<QLayoutItem> item{layout()->takeAt(0)})
        delete item->widget();
}

void Breadcrumb::setLevel(const ModelFlow& flow, std::size_t level)
{
    const std::vector<std::size_t> levels = flow.levelsDownTo(level);
    if (levels == m_levels)
        return;
    clear();
    m_levels = levels;
    auto* row = static_cast<QBoxLayout*>(layout());
    for (std::size_t outer = ModuleTree::kRoot; const std::size_t module : levels) {
        const QString name = qt(pathFrom(flow.tree(), std::exchange(outer, module), module));
        if (module == level) {
            QLabel* heading = headingLabel(name);
            heading->setContentsMargins(6, 0, 6, 0);
            row->addWidget(heading);
            row->addWidget(mutedLabel(qt(printable(flow.tree().kindOf(module)))), 1);
            break;
        }
        auto* button = new QToolButton;
        button->setAutoRaise(true);
        button->setText(QString(name).replace('&', "&&"));
        button->setToolTip(plainToolTip({"Go up to " + moduleLabel(flow.tree().modules()[module].path)}));
        connect(button, &QToolButton::clicked, this, [this, module] { emit levelChosen(module); });
        row->addWidget(button);
        row->addWidget(mutedLabel("›"));
    }
}

} // namespace halfwise
