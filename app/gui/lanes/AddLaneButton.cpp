#include "app/gui/lanes/AddLaneButton.h"

#include "app/gui/widgets/MoveActions.h"
#include "app/gui/widgets/Style.h"

#include <QBoxLayout>
#include <QKeyEvent>
#include <QMenu>

namespace halfwise {

AddLaneButton::AddLaneButton(const ModelState& modelState, PlanState& plan) : m_modelState(modelState), m_plan(plan)
{
    setObjectName("addLane");
    setText(tr("Add a Format"));
    setAccessibleName(text());
    setToolTip(tr("Adds a lane for a format below 16 bits, such as int8, fp8 or int4."));
    setAutoRaise(true);
    setPopupMode(InstantPopup);
    setMenu(new QMenu(this));

    m_name->setObjectName("laneName");
    m_name->setAccessibleName(tr("Another format"));
    m_name->setPlaceholderText(tr("Another, such as int3_g32_asym"));
    m_advice->setObjectName("laneAdvice");
    m_advice->setTextFormat(Qt::PlainText);
    m_advice->setWordWrap(true);
    m_advice->setAlignment(Qt::AlignTop);
    m_advice->setFixedSize(fontMetrics().averageCharWidth() * 44, fontMetrics().lineSpacing() * 5);
    auto* form = new QWidget(this);
    auto* layout = new QVBoxLayout(form);
    layout->setContentsMargins(8, 4, 8, 2);
    layout->addWidget(m_name);
    layout->addWidget(m_advice);
    form->setFocusProxy(m_name);
    form->setAttribute(Qt::WA_NoMousePropagation); // the menu would close at a click
    m_name->installEventFilter(this);
    m_typing->setDefaultWidget(form);
    menu()->addAction(m_typing);

    connect(menu(), &QMenu::aboutToShow, this, &AddLaneButton::fillMenu);
}

/// Keeps the Enter key from the menu, which has to stay open after a wrong name.
bool AddLaneButton::eventFilter(QObject* /*watched*/, QEvent* event)
{
    const int key = event->type() == QEvent::KeyPress ? static_cast<QKeyEvent*>(event)->key() : 0;
    if (key != Qt::Key_Return && key != Qt::Key_Enter)
        return false;
    addTyped();
    return true;
}

void AddLaneButton::fillMenu()
{
    menu()->clear();
    const bool hasLayers = !linearLayersOf(*m_modelState.tree(), m_plan.current().saved).empty();
    if (!hasLayers) {
        menu()
            ->addAction(m_modelState.tree()->hasTypes()
                            ? tr("Formats are for linear layers, and this model has none.")
                            : tr("Formats are for linear layers. Attach a model to say which those are."))
            ->setEnabled(false);
        return;
    }
    std::vector<LowBitFormat> formats = m_plan.formatsToOffer();
    for (const LowBitFormat& lane : m_plan.formatLanes())
        std::erase(formats, lane);
    addFormatActions(*menu(), formats, [this](LowBitFormat format) { m_plan.addLane(format); });
    menu()->addSeparator();
    menu()->addAction(m_typing);
    m_name->clear();
    QMetaObject::invokeMethod(
        m_name, [this] { m_name->setFocus(); }, Qt::QueuedConnection);
    m_advice->setText(tr("Type %1.").arg(qt(LowBitFormat::kNames)));
    m_advice->setStyleSheet("color: " + mutedText(palette()).name());
}

void AddLaneButton::addTyped()
{
    try {
        m_plan.addLane(LowBitFormat::parse(m_name->text().toStdString()));
        menu()->close();
    } catch (const Error& error) {
        m_advice->setText(qt(error.what()));
        m_advice->setStyleSheet("color: " + severityColor(Severity::Error).name());
    }
}

} // namespace halfwise
