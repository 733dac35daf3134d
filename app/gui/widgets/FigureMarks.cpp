#include "app/gui/widgets/FigureMarks.h"

#include "app/gui/widgets/Style.h"

#include <QPainter>

namespace halfwise {

std::optional<QColor> headroomTextColor(double headroom, const QPalette& palette)
{
    if (headroom < 4)
        return severityColor(headroom == 0 ? Severity::Error : Severity::Warning);
    return headroom < 1e9 ? std::nullopt : std::optional(mutedText(palette));
}

void paintShares(QPainter& painter, const QRectF& bar, const std::vector<Totals::Share>& shares)
{
    // A norm's few bytes must still show.
    const auto count = static_cast<double>(shares.size());
    const double leastWidth = std::min(3.0, bar.width() / (2 * count + 1));
    const double spare = bar.width() - leastWidth * count;
    double total = 0;
    for (const auto& [name, bytes] : shares)
        total += static_cast<double>(bytes);
    double left = bar.left();
    for (const auto& [name, bytes] : shares) {
        const double width = std::max(leastWidth + spare * static_cast<double>(bytes) / total, 0.0);
        painter.fillRect(QRectF(left, bar.top(), width, bar.height()), colorNamed(name));
        left += width;
    }
}

} // namespace halfwise
