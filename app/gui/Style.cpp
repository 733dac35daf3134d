#include "app/gui/Style.h"

#include <QBoxLayout>
#include <QHeaderView>
#include <QLabel>
#include <QPainter>
#include <QPixmap>
#include <QTableView>

namespace halfwise {
namespace {

constexpr int kIconSize = 64;

template <class Draw>
QIcon drawnIcon(const Draw& draw)
{
    QPixmap pixmap(kIconSize, kIconSize);
    pixmap.fill(Qt::transparent);
    QPainter painter(&pixmap);
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(Qt::NoPen);
    draw(painter);
    painter.end();
    return {pixmap};
}

} // namespace

QColor dtypeColor(DType dtype)
{
    constexpr std::array<QRgb, kPlanDTypes.size()> colors{0xE69F00, 0x009E73, 0x2C86C7, 0xCC79A7};
    return isPlanDType(dtype) ? colors.at(static_cast<std::size_t>(dtype)) : 0x8C8C8C;
}

QColor severityColor(Severity severity)
{
    constexpr std::array<QRgb, 3> colors{0xD3262E, 0xB8860B, 0x7A8794};
    return colors.at(static_cast<std::size_t>(severity));
}

QColor successColor()
{
    return {0x2E8B57};
}

QColor underflowColor()
{
    return {0x7466C9};
}

QColor histogramColor(const QPalette& palette)
{
    return tinted(palette.color(QPalette::Base), palette.color(QPalette::Text), 0.5);
}

QColor tinted(const QColor& background, const QColor& color, double share)
{
    const auto mix = [&](int under, int over) { return qRound(under + (over - under) * share); };
    return {mix(background.red(), color.red()), mix(background.green(), color.green()),
            mix(background.blue(), color.blue())};
}

QColor mutedText(const QPalette& palette)
{
    return tinted(palette.color(QPalette::Base), palette.color(QPalette::Text), 0.62);
}

QIcon severityIcon(Severity severity)
{
    return drawnIcon([&](QPainter& painter) {
        painter.setBrush(severityColor(severity));
        if (severity == Severity::Error)
            painter.drawPolygon(QPolygon({{32, 8}, {58, 54}, {6, 54}}));
        else if (severity == Severity::Warning)
            painter.drawPolygon(QPolygon({{32, 8}, {56, 32}, {32, 56}, {8, 32}}));
        else
            painter.drawEllipse(QPoint(32, 32), 16, 16);
    });
}

QIcon pinIcon(const QColor& color)
{
    return drawnIcon([&](QPainter& painter) {
        painter.setBrush(color);
        painter.drawPolygon(QPolygon({{17, 4},
                                      {47, 4},
                                      {42, 12},
                                      {42, 28},
                                      {54, 41},
                                      {35, 41},
                                      {32, 63},
                                      {29, 41},
                                      {10, 41},
                                      {22, 28},
                                      {22, 12}}));
    });
}

QIcon applicationIcon()
{
    return drawnIcon([](QPainter& painter) {
        for (const DType dtype : kPlanDTypes) {
            const int height = 12 + bitWidth(dtype) * 3 / 4;
            painter.setBrush(dtypeColor(dtype));
            painter.drawRoundedRect(2 + 15 * static_cast<int>(dtype), 62 - height, 13, height, 3, 3);
        }
    });
}

void styleAsList(QTableView& table)
{
    table.setFrameShape(QFrame::NoFrame);
    table.setShowGrid(false);
    table.setWordWrap(false);
    table.setTabKeyNavigation(false);
    table.setTextElideMode(Qt::ElideMiddle);
    table.setSelectionBehavior(QTableView::SelectRows);
    table.verticalHeader()->hide();
    table.verticalHeader()->setMinimumSectionSize(1);
    table.verticalHeader()->setDefaultSectionSize(table.fontMetrics().height() + 6);
    table.horizontalHeader()->setHighlightSections(false);
}

void addLabelled(QBoxLayout& row, const QString& name, QWidget* field)
{
    auto* label = new QLabel(name);
    label->setBuddy(field);
    row.addWidget(label);
    row.addWidget(field);
    row.addSpacing(4);
}

QString plainToolTip(const std::vector<std::string>& lines)
{
    QStringList escaped;
    for (const std::string& line : lines) {
        if (!line.empty())
            escaped += qt(line).toHtmlEscaped();
    }
    if (escaped.isEmpty())
        return {};
    const bool wraps =
        std::any_of(lines.begin(), lines.end(), [](const std::string& line) { return line.size() > 90; });
    return QStringLiteral("<p style='white-space:%1'>%2</p>").arg(wraps ? "normal" : "pre", escaped.join("<br>"));
}

} // namespace halfwise
