#include "app/gui/widgets/FillWindow.h"

#include "app/gui/widgets/StaleOverlay.h"
#include "app/gui/widgets/Style.h"

#include <QApplication>
#include <QBoxLayout>
#include <QDockWidget>
#include <QGridLayout>
#include <QKeyEvent>
#include <QLabel>
#include <QMainWindow>
#include <QPointer>
#include <QPushButton>
#include <QSplitter>

namespace halfwise {
namespace {

/// Puts `next` in the place of `present`. Returns false if the parent of `present` does not manage its place.
bool exchangeWidget(QWidget& present, QWidget& next)
{
    QWidget* parent = present.parentWidget();
    if (auto* splitter = qobject_cast<QSplitter*>(parent)) {
        splitter->replaceWidget(splitter->indexOf(&present), &next);
    } else if (auto* dock = qobject_cast<QDockWidget*>(parent)) {
        dock->setWidget(&next);
    } else if (QLayoutItem* item =
                   parent && parent->layout() ? parent->layout()->replaceWidget(&present, &next) : nullptr) {
        delete item;
        next.lower(); // beneath whatever shares its cell, such as the overlay of a stale run
    } else {
        return false;
    }
    return true;
}

/// Keeps a widget's place and size while the widget fills the window.
class WidgetPlaceholder : public QWidget
{
public:
    explicit WidgetPlaceholder(const QWidget& widget) : m_size(widget.sizeHint()), m_least(widget.minimumSizeHint())
    {
        setSizePolicy(widget.sizePolicy());
        setMinimumSize(widget.minimumSize());
        setMaximumSize(widget.maximumSize());
    }

    QSize sizeHint() const override { return m_size; }
    QSize minimumSizeHint() const override { return m_least; }

private:
    QSize m_size;
    QSize m_least;
};

/// Covers an area of docks with one widget, below a button that leads back.
class WindowCover : public QWidget
{
public:
    WindowCover(QWidget& area, QWidget& widget, WidgetPlaceholder& place)
        : QWidget(&area), m_widget(&widget), m_place(&place)
    {
        setObjectName("windowCover");
        setAutoFillBackground(true);
        setCursor(Qt::ArrowCursor); // it would inherit that of a separator beneath it
        auto* back = new QPushButton(QObject::tr("← Back"));
        back->setObjectName("leaveFilledWindow");
        auto* bar = new QHBoxLayout;
        bar->addWidget(back);
        bar->addWidget(mutedLabel(QObject::tr("Escape or a double click also goes back.")), 1);
        auto* layout = new QGridLayout(this);
        layout->setContentsMargins({});
        layout->setSpacing(4);
        layout->addLayout(bar, 0, 0);
        layout->addWidget(&widget, 1, 0);
        layout->setRowStretch(1, 1);
        if (QWidget* overlay = copyStaleOverlay(place, *this))
            layout->addWidget(overlay, 1, 0);
        widget.show();
        setGeometry(area.rect());
        show();
        widget.setFocus();

        connect(back, &QPushButton::clicked, this, &WindowCover::leave);
        connect(&widget, &QObject::destroyed, this, &QObject::deleteLater);
        connect(&widget, &QObject::destroyed, &place, &QObject::deleteLater);
        // The widget may refer to its panel, and must not outlive it.
        connect(&place, &QObject::destroyed, this, [this] { delete m_widget; });
        qApp->installEventFilter(this);
    }

    ~WindowCover() override
    {
        if (m_place)
            m_place->disconnect(this);
    }

    void leave()
    {
        if (!m_widget || !m_place)
            return;
        qApp->removeEventFilter(this);
        QWidget& widget = *std::exchange(m_widget, nullptr);
        QWidget& place = *std::exchange(m_place, nullptr);
        const bool hadFocus = isAncestorOf(QApplication::focusWidget());
        const bool isHidden = widget.isHidden() || place.isHidden();
        exchangeWidget(place, widget);
        widget.setHidden(isHidden);
        if (hadFocus && widget.isVisible())
            widget.setFocus();
        for (QWidget* spent : std::initializer_list<QWidget*>{&place, this}) {
            spent->hide();
            spent->setObjectName({});
            spent->deleteLater(); // its own button or event may have led here
        }
    }

protected:
    bool eventFilter(QObject* watched, QEvent* event) override
    {
        const QWidget* target = qobject_cast<QWidget*>(watched);
        if (!target)
            return false;
        const auto leaveSoon = [this] { QMetaObject::invokeMethod(this, &WindowCover::leave, Qt::QueuedConnection); };
        switch (event->type()) {
        case QEvent::ShortcutOverride: // accepting it keeps Escape from cancelling a job
        case QEvent::KeyPress:
            if (target->window() != window() || static_cast<QKeyEvent*>(event)->key() != Qt::Key_Escape)
                return false;
            event->accept();
            if (event->type() == QEvent::KeyPress)
                leave();
            return true;
        case QEvent::Hide:
            if ((target == m_place || target == m_widget) && !event->spontaneous())
                leaveSoon();
            break;
        case QEvent::FocusIn: // as when a shortcut leads to a field beneath the cover
            if (target->window() == window() && !isAncestorOf(target) && parentWidget()->isAncestorOf(target))
                leaveSoon();
            break;
        case QEvent::Resize:
            if (target == parentWidget())
                setGeometry(target->rect());
            break;
        default: break;
        }
        return false;
    }

    /// Keeps the Tab key from leading to covered widgets.
    bool focusNextPrevChild(bool isNext) override
    {
        QWidget* const first = window()->focusWidget();
        for (QWidget* next = first; next;) {
            next = isNext ? next->nextInFocusChain() : next->previousInFocusChain();
            if (next == first)
                break;
            if (isAncestorOf(next) && next->isVisible() && !next->focusProxy() &&
                (next->focusPolicy() & Qt::TabFocus)) {
                next->setFocus(isNext ? Qt::TabFocusReason : Qt::BacktabFocusReason);
                break;
            }
        }
        return true;
    }

    void mousePressEvent(QMouseEvent* /*event*/) override {} // the window would drag the docks' separators
    void mouseDoubleClickEvent(QMouseEvent* /*event*/) override { leave(); }

private:
    QPointer<QWidget> m_widget;
    QPointer<QWidget> m_place;
};

} // namespace

void toggleFillWindow(QWidget& widget)
{
    if (auto* cover = dynamic_cast<WindowCover*>(widget.parentWidget()))
        return cover->leave();
    QWidget* area = &widget;
    while (!qobject_cast<QMainWindow*>(area) && area->parentWidget())
        area = area->parentWidget();
    for (QObject* child : QObjectList(area->children())) {
        if (auto* cover = dynamic_cast<WindowCover*>(child))
            cover->leave();
    }
    auto place = std::make_unique<WidgetPlaceholder>(widget);
    if (!widget.isVisible() || !exchangeWidget(widget, *place))
        return;
    place->show();
    new WindowCover(*area, widget, *place.release());
    area->activateWindow();
}

bool fillsWindow(const QWidget& widget)
{
    return dynamic_cast<const WindowCover*>(widget.parentWidget()) != nullptr;
}

} // namespace halfwise
