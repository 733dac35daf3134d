#include "app/gui/widgets/plots/ModuleAxis.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

namespace halfwise {
namespace {

constexpr int kTriangleRoom = 10;
constexpr int kNamePadding = 4;

} // namespace

ModuleAxis::ModuleAxis(QCustomPlot& plot, const ModuleTree& tree, const std::vector<ModuleSummary>& marks)
    : QCPAbstractItem(&plot)
{
    setClipToAxisRect(false);
    setLayer("axes");
    for (int place = 0; const ModuleSummary& mark : marks) {
        const Module& module = tree.modules()[mark.module];
        const bool canOpen = !mark.isOwnCode && !module.children.empty();
        const QString name = qt(moduleLabel(lastPart(module.path)));
        m_rows[0].push_back(
            {mark.isOwnCode && mark.module != ModuleTree::kRoot ? QObject::tr("%1 itself").arg(name) : name, place,
             place, canOpen ? std::optional(Switch{mark.module, true}) : std::nullopt});
        const std::size_t above = enclosing(tree, mark);
        Name* span = m_rows[1].empty() ? nullptr : &m_rows[1].back();
        if (span && span->last == place - 1 && span->click && span->click->module == above)
            span->last = place;
        else if (above != ModuleTree::kRoot)
            m_rows[1].push_back({qt(moduleLabel(tree.modules()[mark.isOwnCode ? mark.module : module.parent].path)),
                                 place, place, Switch{above, false}});
        ++place;
    }
}

std::size_t ModuleAxis::enclosing(const ModuleTree& tree, const ModuleSummary& mark)
{
    const std::vector<Module>& modules = tree.modules();
    std::size_t above = mark.isOwnCode ? mark.module : modules[mark.module].parent;
    while (modules[above].parent != ModuleTree::kRoot && modules[modules[above].parent].children.size() == 1)
        above = modules[above].parent; // an only child has opened with its parent
    return above;
}

int ModuleAxis::rowHeight() const
{
    return QFontMetrics(parentPlot()->xAxis->tickLabelFont()).height() + 3;
}

int ModuleAxis::height() const
{
    return rowHeight() * (m_rows[1].empty() ? 1 : 2) + 5;
}

QRectF ModuleAxis::cellOf(const Name& name, int row) const
{
    const QCPAxis& axis = *parentPlot()->xAxis;
    const QRect area = axis.axisRect()->rect();
    const double left = std::max<double>(axis.coordToPixel(name.first - 0.5), area.left());
    const double right = std::min<double>(axis.coordToPixel(name.last + 0.5), area.right());
    return {left, area.bottom() + 3.0 + row * rowHeight(), right - left, static_cast<double>(rowHeight())};
}

const ModuleAxis::Name* ModuleAxis::nameAt(const QPoint& position, int row) const
{
    const std::vector<Name>& names = m_rows.at(static_cast<std::size_t>(row));
    const auto name =
        std::ranges::lower_bound(names, qRound(parentPlot()->xAxis->pixelToCoord(position.x())), {}, &Name::last);
    const QRectF cell = name == names.end() ? QRectF() : cellOf(*name, row);
    return visible() && cell.width() > 0 && cell.contains(position) ? &*name : nullptr;
}

std::optional<int> ModuleAxis::markAt(const QPoint& position) const
{
    const Name* name = nameAt(position, 0);
    return name ? std::optional(name->first) : std::nullopt;
}

std::optional<ModuleAxis::Switch> ModuleAxis::switchAt(const QPoint& position) const
{
    const Name* name = nameAt(position, 0);
    name = name ? name : nameAt(position, 1);
    return name ? name->click : std::nullopt;
}

void ModuleAxis::draw(QCPPainter* painter)
{
    painter->setFont(parentPlot()->xAxis->tickLabelFont());
    drawMarks(*painter);
    for (const Name& span : m_rows[1]) {
        if (const QRectF cell = cellOf(span, 1); cell.width() > kTriangleRoom + 2)
            drawName(*painter, span, cell.adjusted(1, 0, -1, 0));
    }
}

/// A name takes the room that its neighbours leave, and stands upright if that is too little. Where the marks are
/// crowded, only some are named.
void ModuleAxis::drawMarks(QPainter& painter) const
{
    const QCPAxis& axis = *parentPlot()->xAxis;
    const QFontMetricsF metrics(painter.font());
    const std::vector<Name>& names = m_rows[0];
    const double pitch = axis.coordToPixel(1) - axis.coordToPixel(0);
    const bool isCrowded = pitch < metrics.averageCharWidth() * 2 + kNamePadding;
    const auto widthOf = [&](const Name& name) {
        return metrics.horizontalAdvance(name.text) + (name.click ? kTriangleRoom + kNamePadding : 0) + 1;
    };
    double taken = axis.axisRect()->left() - 6; // the right edge of the last name
    for (std::size_t place = 0; place < names.size(); ++place) {
        const QRectF cell = cellOf(names[place], 0);
        const double middle = cell.center().x();
        if (cell.width() < pitch / 2 || middle < taken)
            continue;
        const double wanted = std::min(widthOf(names[place]), isCrowded ? metrics.averageCharWidth() * 18 : HUGE_VAL);
        const double end = isCrowded || place + 1 == names.size()
                               ? parentPlot()->viewport().right() - 2
                               : middle + pitch - std::min(widthOf(names[place + 1]), pitch - 2) / 2 - 2;
        const double width = std::min(wanted, end - taken);
        if (isCrowded && middle - width / 2 < taken)
            continue;
        const double left = std::clamp(middle - width / 2, taken, std::max(end - width, taken));
        const QRectF box(left, cell.top(), width, cell.height());
        if (const Name& name = names[place];
            !isCrowded && width < wanted && metrics.horizontalAdvance(name.text) + 4 > width) {
            drawUpright(painter, name.text, middle);
            drawName(painter, {{}, name.first, name.last, name.click}, box);
        } else {
            drawName(painter, name, box);
        }
        taken = left + width + (isCrowded ? 8 : 2);
    }
}

void ModuleAxis::drawUpright(QPainter& painter, const QString& name, double x) const
{
    const QRect area = parentPlot()->axisRect()->rect();
    const QFontMetricsF metrics(painter.font());
    const QString text = metrics.elidedText(name, Qt::ElideRight, area.height() * 0.75);
    const QRectF box(0, -metrics.height() / 2, metrics.horizontalAdvance(text) + 4, metrics.height());
    QColor ground = parentPlot()->palette().color(QPalette::Base); // it lies over the mark
    ground.setAlphaF(0.55F);
    painter.save();
    painter.translate(x, area.bottom());
    painter.rotate(-90);
    painter.fillRect(box, ground);
    painter.setPen(parentPlot()->palette().color(QPalette::Text));
    painter.drawText(box, Qt::AlignCenter, text);
    painter.restore();
}

void ModuleAxis::drawName(QPainter& painter, const Name& name, const QRectF& box) const
{
    const QPalette& palette = parentPlot()->palette();
    const QFontMetricsF metrics(painter.font());
    const auto fits = [&](const QString& text, int beside) {
        return metrics.horizontalAdvance(text) + beside <= box.width();
    };
    QString text = name.text;
    while (!fits(text, 2) && text.contains('.')) // a path keeps its end
        text = text.section('.', 1);
    if (!fits(text, 0))
        text = name.click && !name.click->opens ? QString() : metrics.elidedText(text, Qt::ElideRight, box.width());
    const int triangle = name.click && fits(text, kTriangleRoom + kNamePadding) ? kTriangleRoom : 0;
    const double left = box.center().x() - (metrics.horizontalAdvance(text) + triangle) / 2;
    if (name.click) {
        painter.setPen(Qt::NoPen);
        painter.setBrush(tinted(palette.color(QPalette::Base), palette.color(QPalette::Text), 0.09));
        painter.drawRoundedRect(box.adjusted(0, 1, 0, -1), 3, 3);
    }
    if (name.click && triangle > 0) {
        const QPolygonF shape =
            name.click->opens ? QPolygonF({{1, -3.5}, {6, 0}, {1, 3.5}}) : QPolygonF({{0, -2}, {7, -2}, {3.5, 3}});
        painter.setBrush(mutedText(palette));
        painter.drawPolygon(shape.translated(left, box.center().y()));
    }
    painter.setPen(name.click ? palette.color(QPalette::Text) : mutedText(palette));
    painter.drawText(QRectF(left + triangle, box.top(), box.width(), box.height()), Qt::AlignVCenter | Qt::TextDontClip,
                     text);
}

} // namespace halfwise
