#include "app/gui/widgets/plots/ModuleAxis.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

#include <numeric>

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
        m_marks.push_back(
            {mark.isOwnCode && mark.module != ModuleTree::kRoot ? QObject::tr("%1 itself").arg(name) : name, place,
             place, canOpen ? std::optional(Toggle{mark.module, true}) : std::nullopt});
        const std::size_t above = enclosing(tree, mark);
        Name* span = m_spans.empty() ? nullptr : &m_spans.back();
        if (span && span->last == place - 1 && span->click && span->click->module == above)
            span->last = place;
        else if (above != ModuleTree::kRoot)
            m_spans.push_back({qt(moduleLabel(tree.modules()[mark.isOwnCode ? mark.module : module.parent].path)),
                               place, place, Toggle{above, false}});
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
    return rowHeight() * (rowOfSpans() + (m_spans.empty() ? 0 : 1)) + 5;
}

QRectF ModuleAxis::boxIn(int row, double left, double width) const
{
    return {left, parentPlot()->axisRect()->rect().bottom() + 3.0 + row * rowHeight(), width,
            static_cast<double>(rowHeight())};
}

QRectF ModuleAxis::cellOf(const Name& name, int row) const
{
    const QCPAxis& axis = *parentPlot()->xAxis;
    const QRect area = axis.axisRect()->rect();
    const double left = std::max<double>(axis.coordToPixel(name.first - 0.5), area.left());
    const double right = std::min<double>(axis.coordToPixel(name.last + 0.5), area.right());
    return boxIn(row, left, right - left);
}

const ModuleAxis::Name* ModuleAxis::nameAt(const QPoint& position, const std::vector<Name>& names, int row) const
{
    const auto name =
        std::ranges::lower_bound(names, qRound(parentPlot()->xAxis->pixelToCoord(position.x())), {}, &Name::last);
    const QRectF cell = name == names.end() ? QRectF() : cellOf(*name, row);
    return visible() && cell.width() > 0 && cell.contains(position) ? &*name : nullptr;
}

std::optional<int> ModuleAxis::markAt(const QPoint& position) const
{
    for (const Label& label : m_longLabels) {
        if (visible() && boxIn(1, label.left, label.width).contains(position))
            return static_cast<int>(label.mark);
    }
    const Name* name = nameAt(position, m_marks, 0);
    return name ? std::optional(name->first) : std::nullopt;
}

std::optional<ModuleAxis::Toggle> ModuleAxis::toggleAt(const QPoint& position) const
{
    if (const std::optional<int> mark = markAt(position))
        return m_marks[static_cast<std::size_t>(*mark)].click;
    const Name* span = nameAt(position, m_spans, rowOfSpans());
    return span ? span->click : std::nullopt;
}

/// A name takes the room that its neighbours leave, and joins the long ones if that is too little. Where the marks are
/// crowded, only some are named.
void ModuleAxis::arrange()
{
    const QCPAxis& axis = *parentPlot()->xAxis;
    const QFontMetricsF metrics(axis.tickLabelFont());
    const double pitch = axis.coordToPixel(1) - axis.coordToPixel(0);
    const bool isCrowded = pitch < metrics.averageCharWidth() * 2 + kNamePadding;
    const auto widthOf = [&](const Name& name) {
        return metrics.horizontalAdvance(name.text) + (name.click ? kTriangleRoom + kNamePadding : 0) + 1;
    };
    m_labels.clear();
    std::vector<std::size_t> tooLong;
    double taken = axis.axisRect()->left() - 6; // the right edge of the last name
    for (std::size_t place = 0; place < m_marks.size(); ++place) {
        const QRectF cell = cellOf(m_marks[place], 0);
        const double middle = cell.center().x();
        if (cell.width() < pitch / 2 || middle < taken)
            continue;
        const double wanted = std::min(widthOf(m_marks[place]), isCrowded ? metrics.averageCharWidth() * 18 : HUGE_VAL);
        const double end = isCrowded || place + 1 == m_marks.size()
                               ? parentPlot()->viewport().right() - 2
                               : middle + pitch - std::min(widthOf(m_marks[place + 1]), pitch - 2) / 2 - 2;
        const double width = std::min(wanted, end - taken);
        if (isCrowded && middle - width / 2 < taken)
            continue;
        if (!isCrowded && width < wanted && metrics.horizontalAdvance(m_marks[place].text) + 4 > width) {
            tooLong.push_back(place);
            const double room = std::min<double>(pitch - 2, kTriangleRoom + kNamePadding + 2);
            m_labels.push_back({place, middle - room / 2, room, true});
        } else {
            m_labels.push_back({place, std::clamp(middle - width / 2, taken, std::max(end - width, taken)), width});
        }
        taken = m_labels.back().left + m_labels.back().width + (isCrowded ? 8 : 2);
    }
    arrangeLongLabels(tooLong);
}

/// Names that would overlap push each other aside. If the row is too short they are elided, and then some are left out.
void ModuleAxis::arrangeLongLabels(const std::vector<std::size_t>& marks)
{
    constexpr double kGap = 8;
    const QFontMetricsF metrics(parentPlot()->xAxis->tickLabelFont());
    const QRectF row = parentPlot()->viewport().adjusted(4, 0, -4, 0);
    const double shortest = metrics.averageCharWidth() * 9 + kGap;
    const auto stride =
        static_cast<std::size_t>(static_cast<double>(marks.size()) * shortest / std::max(row.width(), 1.0)) + 1;
    m_longLabels.clear();
    for (std::size_t index = 0; index < marks.size(); index += stride)
        m_longLabels.push_back({marks[index], 0, metrics.horizontalAdvance(m_marks[marks[index]].text) + 3});
    const auto widthUpTo = [this](double most) {
        return std::accumulate(m_longLabels.begin(), m_longLabels.end(), -kGap, [&](double sum, const Label& label) {
            return sum + std::min(label.width, most) + kGap;
        });
    };
    double most = row.width();
    while (most > 1 && widthUpTo(most) > row.width())
        most *= 0.95;
    for (Label& label : m_longLabels) {
        label.width = std::min(label.width, most);
        label.left = cellOf(m_marks[label.mark], 0).center().x() - label.width / 2;
    }

    // Pushing to the right and pushing to the left each part the names, and so does the mean of the two.
    const auto pushRight = [&](std::vector<Label> labels) {
        for (double edge = row.left(); Label & label : labels)
            edge = (label.left = std::max(label.left, edge)) + label.width + kGap;
        return labels;
    };
    const auto pushLeft = [&](std::vector<Label> labels) {
        double edge = row.right();
        for (auto label = labels.rbegin(); label != labels.rend(); ++label)
            edge = (label->left = std::min(label->left, edge - label->width)) - kGap;
        return labels;
    };
    const std::vector<Label> rightmost = pushLeft(pushRight(m_longLabels));
    const std::vector<Label> leftmost = pushRight(pushLeft(m_longLabels));
    for (std::size_t index = 0; index < m_longLabels.size(); ++index)
        m_longLabels[index].left = (leftmost[index].left + rightmost[index].left) / 2;
}

void ModuleAxis::draw(QCPPainter* painter)
{
    const QPalette& palette = parentPlot()->palette();
    painter->setFont(parentPlot()->xAxis->tickLabelFont());
    for (const Label& label : m_longLabels) {
        const QRectF cell = cellOf(m_marks[label.mark], 0);
        const QRectF box = boxIn(1, label.left, label.width);
        const double inset = std::min(box.width() / 2, 8.0);
        const QPointF bend(cell.center().x(), cell.bottom() - 5);
        painter->setPen(tinted(palette.color(QPalette::Base), palette.color(QPalette::Text), 0.35));
        painter->drawPolyline(
            QPolygonF({{bend.x(), cell.top() - 2},
                       bend,
                       {std::clamp(bend.x(), box.left() + inset, box.right() - inset), box.top() + 2}}));
        const Name& name = m_marks[label.mark];
        drawName(*painter, {name.text, name.first, name.last, std::nullopt}, box);
    }
    for (const Label& label : m_labels) {
        const Name& name = m_marks[label.mark];
        drawName(*painter, label.isBlank ? Name{{}, name.first, name.last, name.click} : name,
                 boxIn(0, label.left, label.width));
    }
    for (const Name& span : m_spans) {
        if (const QRectF cell = cellOf(span, rowOfSpans()); cell.width() > kTriangleRoom + 2)
            drawName(*painter, span, cell.adjusted(1, 0, -1, 0));
    }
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
