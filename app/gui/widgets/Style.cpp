#include "app/gui/widgets/Style.h"

#include "core/base/Text.h"

#include <QBoxLayout>
#include <QGuiApplication>
#include <QHeaderView>
#include <QLabel>
#include <QPainter>
#include <QPixmap>
#include <QPushButton>
#include <QSplitter>
#include <QTableView>

#include <charconv>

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

/// Returns the one of two colours that suits the current theme.
QColor themed(QRgb onLight, QRgb onDark)
{
    return QGuiApplication::palette().color(QPalette::Base).lightness() < 128 ? onDark : onLight;
}

} // namespace

QColor laneColor(Precision precision)
{
    const std::optional<LaneStyle> lane = laneOf(precision);
    return lane ? lane->color : 0x8C8C8C;
}

QColor colorNamed(const std::string& precision)
{
    if (const std::optional<Precision> known = Precision::named(precision); known && laneOf(*known))
        return laneColor(*known);
    const std::size_t digit = std::min(precision.find_first_of("0123456789"), precision.size());
    int bits = 0;
    std::from_chars(precision.data() + digit, precision.data() + precision.size(), bits);
    return bits >= 2 && bits <= 8 ? laneColor(LowBitFormat{static_cast<std::uint8_t>(bits)}) : laneColor(DType::Bool);
}

QStringList sharesAsHtml(const std::vector<std::pair<std::string, std::uint64_t>>& shares)
{
    QStringList parts;
    for (const auto& [name, bytes] : shares)
        parts += QObject::tr("<nobr><span style='color:%1'>■</span> %2 in %3</nobr>")
                     .arg(colorNamed(name).name(), qt(formatBytes(bytes)), qt(name).toHtmlEscaped());
    return parts;
}

QColor severityColor(Severity severity)
{
    return severity == Severity::Error     ? themed(0xD3262E, 0xFF6B6B)
           : severity == Severity::Warning ? themed(0xA87900, 0xE5B53B)
                                           : themed(0x7A8794, 0x9AA7B4);
}

QColor successColor()
{
    return themed(0x2E8B57, 0x58C28A);
}

QColor verdictColor(std::optional<Severity> severity)
{
    return severity ? severityColor(*severity) : successColor();
}

QColor underflowColor()
{
    return themed(0x7466C9, 0xA99DF5);
}

QColor heatColor(double heat)
{
    const std::array stops{themed(0xDCEBF2, 0x2B3F4F), themed(0xA3CCE0, 0x33607F), themed(0x4F94C0, 0x4F9FCB),
                           themed(0x0E3660, 0xDFF4FF)};
    const double place = heat * heat * (stops.size() - 1); // most cells hold a fair share, so those get most shades
    const auto below = std::min(static_cast<std::size_t>(place), stops.size() - 2);
    return tinted(stops.at(below), stops.at(below + 1), place - static_cast<double>(below));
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

QIcon tieIcon(const QColor& color)
{
    return drawnIcon([&](QPainter& painter) {
        painter.setPen(QPen(color, 6));
        painter.translate(32, 32);
        painter.rotate(-45);
        for (const int left : {-32, -6})
            painter.drawRoundedRect(left, -10, 38, 20, 10, 10);
    });
}

QIcon swatchIcon(const QColor& color)
{
    return drawnIcon([&](QPainter& painter) { painter.fillRect(12, 12, 40, 40, color); });
}

QIcon applicationIcon()
{
    return drawnIcon([](QPainter& painter) {
        constexpr int kPitch = (kIconSize - 4) / static_cast<int>(kLanes.size());
        int left = 2;
        for (const LaneStyle& lane : kLanes) {
            const int height = 12 + bitWidth(lane.precision.dtype().value()) * 3 / 4;
            painter.setBrush(QColor(lane.color));
            painter.drawRoundedRect(std::exchange(left, left + kPitch), 62 - height, kPitch - 2, height, 3, 3);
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

void sortOnRequest(QTableView& table)
{
    table.horizontalHeader()->setSortIndicator(-1, Qt::AscendingOrder);
    table.horizontalHeader()->setSortIndicatorClearable(true);
    table.setSortingEnabled(true);
}

QLabel* headingLabel(const QString& text, double scale)
{
    auto* label = new QLabel(text);
    label->setTextFormat(Qt::PlainText);
    QFont font = label->font();
    font.setBold(true);
    font.setPointSizeF(font.pointSizeF() * scale);
    label->setFont(font);
    return label;
}

QLabel* mutedLabel(const QString& text)
{
    auto* label = new QLabel(text);
    label->setTextFormat(Qt::PlainText);
    label->setForegroundRole(QPalette::PlaceholderText);
    return label;
}

QSplitter* splitterOf(Qt::Orientation orientation, const std::vector<std::pair<QWidget*, int>>& parts)
{
    auto* splitter = new QSplitter(orientation);
    QList<int> sizes;
    for (const auto& [widget, percent] : parts) {
        splitter->addWidget(widget);
        sizes += percent * 100; // far over any minimum size, so that only the proportions count
    }
    splitter->setSizes(sizes);
    splitter->setChildrenCollapsible(false);
    return splitter;
}

QVBoxLayout* panelLayout(QWidget* panel, int topMargin)
{
    auto* layout = new QVBoxLayout(panel);
    layout->setContentsMargins(0, topMargin, 0, 0);
    layout->setSpacing(4);
    return layout;
}

void addLabelled(QBoxLayout& row, const QString& name, QWidget* field)
{
    auto* label = new QLabel(name);
    label->setBuddy(field);
    if (field->accessibleName().isEmpty())
        field->setAccessibleName(QString(name).remove('&'));
    row.addWidget(label);
    row.addWidget(field);
    row.addSpacing(4);
}

void nameFields(const QWidget& form)
{
    for (const QLabel* label : form.findChildren<QLabel*>()) {
        QWidget* field = label->buddy();
        if (!field)
            continue;
        while (field->focusProxy())
            field = field->focusProxy();
        const QString name = label->text().remove('&');
        field->setAccessibleName(name);
        if (field == label->buddy())
            continue;
        for (QPushButton* button : field->parent()->findChildren<QPushButton*>(Qt::FindDirectChildrenOnly))
            button->setAccessibleName(name + ": " + button->text());
    }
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
