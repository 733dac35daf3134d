#include "app/gui/weights/CastTable.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

#include <QEvent>
#include <QGridLayout>

namespace halfwise {
namespace {

void setColor(QLabel& label, const QColor& color)
{
    QPalette colors = label.palette();
    colors.setColor(QPalette::Text, color);
    label.setPalette(colors);
}

QString rangeOf(const WeightProfile& profile)
{
    QString text = qt(formatCount(profile.count, "value", "values"));
    if (profile.finite() > 0)
        text += CastTable::tr(", from %1 to %2").arg(qt(formatNumber(profile.min)), qt(formatNumber(profile.max)));
    for (const auto& [count, kind] :
         {std::pair{profile.zeros, "zero"}, {profile.infinities, "infinite"}, {profile.nans, "NaN"}}) {
        if (count > 0)
            text += QStringLiteral("; %1 %2").arg(qt(formatCount(count)), kind);
    }
    return text;
}

} // namespace

CastTable::CastTable(QWidget* parent) : QFrame(parent)
{
    setBackgroundRole(QPalette::Base);
    setAutoFillBackground(true);
    QFont bold = font();
    bold.setBold(true);
    m_title->setFont(bold);
    m_title->setTextFormat(Qt::PlainText);
    m_title->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    m_range->setObjectName("range");
    m_range->setWordWrap(true);

    auto* grid = new QGridLayout(this);
    grid->setContentsMargins(10, 4, 10, 6);
    grid->setHorizontalSpacing(14);
    grid->setVerticalSpacing(3);
    grid->addWidget(m_title, 0, 0, 1, -1);
    grid->addWidget(m_range, 1, 0, 1, -1);
    grid->setRowMinimumHeight(2, 4);
    constexpr int kHeadingRow = 3;
    const std::array<std::pair<QString, QString>, ColumnCount> headings{
        {{tr("Overflow"), tr("Finite values that the cast makes infinite")},
         {tr("Flushed"), tr("Values that the cast makes zero")},
         {tr("Subnormal"), tr("Values that keep fewer digits than the dtype's others")},
         {tr("Error"), tr("The rounding error: the L2 distance between the values and their cast, over their norm")}}};
    for (int column = 0; column < ColumnCount; ++column) {
        const auto& [text, meaning] = headings.at(static_cast<std::size_t>(column));
        auto* heading = new QLabel(text);
        heading->setToolTip(meaning);
        heading->setForegroundRole(QPalette::PlaceholderText);
        grid->addWidget(heading, kHeadingRow, column + 1, Qt::AlignRight);
        for (const DType dtype : kPlanDTypes) {
            QLabel* cell = m_cells[dtype].at(static_cast<std::size_t>(column)) = new QLabel;
            cell->setObjectName(qt(dtypeName(dtype)) + text);
            grid->addWidget(cell, kHeadingRow + 1 + static_cast<int>(planDTypeIndex(dtype)), column + 1,
                            Qt::AlignRight);
        }
    }
    for (const DType dtype : kPlanDTypes)
        grid->addWidget(new QLabel(QStringLiteral("<span style='color:%1'>■</span> %2")
                                       .arg(laneColor(dtype).name(), qt(dtypeName(dtype)))),
                        kHeadingRow + 1 + static_cast<int>(planDTypeIndex(dtype)), 0);
    grid->setRowStretch(grid->rowCount(), 1);
}

void CastTable::display(const QString& name, const WeightProfile& profile)
{
    m_name = name;
    m_profile = profile;
    showName();
    m_range->setText(profile.count > 0 ? rangeOf(profile) : " ");
    for (const DType dtype : kPlanDTypes) {
        const auto show = [&](Column column, const std::string& text, const QColor& color) {
            QLabel& cell = *m_cells[dtype].at(column);
            cell.setText(profile.count > 0 ? qt(text) : "–");
            setColor(cell, text == "0" || text == "0%" ? mutedText(palette()) : color);
        };
        const CastEffect& effect = profile.in(dtype);
        const QColor plain = palette().color(QPalette::Text);
        const QColor red = severityColor(Severity::Error);
        show(Overflow, formatCount(effect.overflow), red);
        show(Flushed, formatCount(effect.flushed), underflowColor());
        show(Subnormal, formatCount(effect.subnormal), plain);
        show(Error, errorText(profile.errorIn(dtype)), effect.overflow > 0 ? red : plain);
    }
}

void CastTable::changeEvent(QEvent* event)
{
    if (event->type() == QEvent::PaletteChange && m_cells.back().back())
        display(m_name, m_profile);
    QFrame::changeEvent(event);
}

void CastTable::resizeEvent(QResizeEvent* /*event*/)
{
    showName();
}

void CastTable::showName()
{
    m_title->setText(m_title->fontMetrics().elidedText(m_name, Qt::ElideMiddle, m_title->width()));
    m_title->setToolTip(plainToolTip({m_name.toStdString()}));
}

} // namespace halfwise
