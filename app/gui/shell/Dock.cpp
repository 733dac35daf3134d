#include "app/gui/shell/Dock.h"

#include <QAction>
#include <QCloseEvent>

namespace halfwise {

Dock::Dock(const char* name, const QString& title, QWidget* panel)
    : QDockWidget(QString(title).remove('&')), m_action(new QAction(title, this))
{
    setObjectName(name);
    setWidget(panel);
    hide();
    m_action->setObjectName(objectName() + "Shown");
    m_action->setCheckable(true);
    connect(m_action, &QAction::triggered, this, [this](bool isOn) { setClosed(!isOn); });
}

void Dock::setHasContent(bool hasContent)
{
    if (std::exchange(m_hasContent, hasContent) != hasContent && !m_isClosed)
        setShown(hasContent);
}

void Dock::hideIfEmpty()
{
    if (!m_hasContent)
        setShown(false);
}

void Dock::restoreClosed(bool isClosed)
{
    m_isClosed = isClosed;
    setShown(m_hasContent && !isClosed);
}

void Dock::reveal()
{
    setClosed(false);
    raise();
}

void Dock::setClosed(bool isClosed)
{
    m_isClosed = isClosed && m_hasContent;
    setShown(!isClosed);
}

void Dock::setShown(bool isShown)
{
    setVisible(isShown);
    m_action->setChecked(isShown);
}

void Dock::closeEvent(QCloseEvent* event)
{
    setClosed(true);
    event->accept();
}

} // namespace halfwise
