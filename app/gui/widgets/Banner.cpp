#include "app/gui/widgets/Banner.h"

#include "app/gui/widgets/Style.h"

#include <QBoxLayout>
#include <QPainter>

namespace halfwise {

Banner::Banner(Closing closing, QWidget* parent) : QWidget(parent)
{
    m_text->setTextFormat(Qt::PlainText);
    m_text->setTextInteractionFlags(Qt::TextSelectableByMouse);
    m_text->setWordWrap(true);
    // A long path must not widen the window, and the strip keeps its height when the button goes.
    m_text->setMinimumSize(1, m_button->sizeHint().height());

    auto* layout = new QHBoxLayout(this);
    layout->setContentsMargins(14, 4, 6, 4);
    layout->addWidget(m_text, 1);
    m_mark->setObjectName("mark");
    m_mark->hide();
    layout->addWidget(m_mark, 0, Qt::AlignVCenter);
    layout->addWidget(m_button);
    m_button->setObjectName("messageAction");
    m_button->hide();
    connect(m_button, &QPushButton::clicked, this, [this] {
        const std::function<void()> action = m_action; // a copy, since the action may display another message
        action();
    });
    if (closing == Closing::ByButton) {
        auto* close = new QToolButton;
        close->setText(QStringLiteral("✕"));
        close->setAccessibleName(tr("Dismiss"));
        close->setAutoRaise(true);
        layout->addWidget(close);
        connect(close, &QToolButton::clicked, this, &Banner::hide);
    }
    hide();
}

void Banner::display(const QString& text, const QColor& color, const QString& actionName, std::function<void()> action)
{
    m_text->setText(text);
    m_color = color;
    m_action = std::move(action);
    m_button->setText(actionName);
    m_button->setVisible(m_action && !actionName.isEmpty());
    show();
    update();
}

void Banner::setMark(const QString& word, const QString& toolTip, const QColor& color)
{
    m_mark->setText(word);
    m_mark->setToolTip(toolTip);
    m_mark->setStyleSheet(
        QStringLiteral("#mark { color: %1; border: 1px solid %1; border-radius: 8px; padding: 1px 6px }")
            .arg(color.name()));
    m_mark->setVisible(!word.isEmpty());
}

void Banner::paintEvent(QPaintEvent* /*event*/)
{
    QPainter painter(this);
    painter.fillRect(rect(), tinted(palette().color(QPalette::Base), m_color, 0.13));
    painter.fillRect(0, 0, 4, height(), m_color);
}

} // namespace halfwise
