#include "app/gui/shell/Theme.h"

#include "app/gui/state/Preferences.h"
#include "app/gui/widgets/Style.h"

#include <QActionGroup>
#include <QApplication>
#include <QMenu>
#include <QPainter>
#include <QProxyStyle>
#include <QStyleOption>
#include <QToolTip>

namespace halfwise {
namespace {

class WindowStyle : public QProxyStyle
{
public:
    /// Qt outlines a check box in a shade darker than the window, which nobody sees on a dark one.
    void drawPrimitive(PrimitiveElement element, const QStyleOption* option, QPainter* painter,
                       const QWidget* widget) const override
    {
        QProxyStyle::drawPrimitive(element, option, painter, widget);
        const bool isRound = element == PE_IndicatorRadioButton;
        if ((!isRound && element != PE_IndicatorCheckBox) || option->palette.window().color().lightness() >= 128)
            return;
        const double radius = isRound ? 100 : 0;
        painter->save();
        painter->setRenderHint(QPainter::Antialiasing);
        painter->setPen(option->state.testFlag(State_HasFocus) ? option->palette.link().color()
                                                               : mutedText(option->palette));
        painter->setBrush(Qt::NoBrush);
        painter->drawRoundedRect(QRectF(option->rect).adjusted(0.5, 0.5, -0.5, -0.5), radius, radius, Qt::RelativeSize);
        painter->restore();
    }
};

QPalette paletteOf(const QColor& window, const QColor& base, const QColor& text, const QColor& link)
{
    QPalette palette(tinted(window, text, base.lightness() < 128 ? 0.06 : 0), window);
    const QColor highlight(0x2F74B5);
    for (const auto role : {QPalette::WindowText, QPalette::Text, QPalette::ButtonText, QPalette::ToolTipText}) {
        palette.setColor(role, text);
        palette.setColor(QPalette::Disabled, role, tinted(window, text, 0.38));
    }
    palette.setColor(QPalette::Base, base);
    palette.setColor(QPalette::ToolTipBase, base);
    palette.setColor(QPalette::AlternateBase, tinted(base, text, 0.04));
    palette.setColor(QPalette::PlaceholderText, tinted(base, text, 0.62));
    palette.setColor(QPalette::Mid, tinted(base, text, 0.35));
    palette.setColor(QPalette::Highlight, highlight);
    palette.setColor(QPalette::HighlightedText, Qt::white);
    palette.setColor(QPalette::Link, link);
    return palette;
}

void applyTheme(const QString& name)
{
    // A palette with no colour set gives way to the desktop's.
    QPalette palette;
    palette.setResolveMask(0);
    if (name == "light")
        palette = paletteOf(0xF1F2F4, Qt::white, 0x1D2329, 0x1F63A8);
    else if (name == "dark")
        palette = paletteOf(0x2B2F34, 0x1E2125, 0xE4E7EA, 0x7DBBF5);
    QApplication::setPalette(palette);
    QToolTip::setPalette(QApplication::palette());
    for (QWidget* widget : QApplication::allWidgets()) { // a style sheet keeps the palette that it was set under
        if (const QString sheet = widget->styleSheet(); !sheet.isEmpty()) {
            widget->setStyleSheet({});
            widget->setStyleSheet(sheet);
        }
    }
}

} // namespace

void installStyle()
{
    QApplication::setStyle(new WindowStyle);
}

void addThemeActions(QMenu& menu)
{
    const QString chosen = Preferences::value("window/theme", "desktop").toString();
    auto* group = new QActionGroup(&menu);
    for (const auto& [name, text] : {std::pair{"desktop", QMenu::tr("The Desktop's &Colours")},
                                     {"light", QMenu::tr("&Light")},
                                     {"dark", QMenu::tr("&Dark")}}) {
        QAction* action = group->addAction(menu.addAction(text, [theme = QString(name)] {
            Preferences::setValue("window/theme", theme);
            applyTheme(theme);
        }));
        action->setObjectName(name);
        action->setCheckable(true);
        action->setChecked(chosen == name);
    }
    if (chosen != "desktop")
        applyTheme(chosen);
}

} // namespace halfwise
