#pragma once

#include <QPushButton>

namespace halfwise {

/// Fills a button with the accent colour while it is the next step that the window suggests.
inline void markAsNextStep(QPushButton& button, bool isNext = true)
{
    constexpr const char* kStyle =
        "QPushButton { background: palette(highlight); color: palette(highlighted-text); font-weight: bold;"
        "              border: 1px solid transparent; border-radius: 3px; padding: 4px 18px }"
        "QPushButton:hover, QPushButton:focus { border-color: palette(text) }"
        "QPushButton:disabled { background: palette(mid) }";
    if (const QString style = isNext ? kStyle : ""; style != button.styleSheet())
        button.setStyleSheet(style);
}

} // namespace halfwise
