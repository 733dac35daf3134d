#include "app/gui/widgets/plots/Plot.h"

#include "app/gui/widgets/FillWindow.h"
#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

namespace halfwise {
namespace {

/// Every power of ten in one notation, in which QCustomPlot raises the exponent. A range with few of them also gets
/// round numbers between.
class DecadeTicker : public QCPAxisTickerLog
{
public:
    explicit DecadeTicker(bool inPercent) : m_inPercent(inPercent) {}

protected:
    QVector<double> createTickVector(double step, const QCPRange& range) override
    {
        m_isNarrow = range.lower > 0 && range.upper < range.lower * 100;
        if (!m_isNarrow || range.upper < range.lower * 10)
            return QCPAxisTickerLog::createTickVector(step, range);
        QVector<double> ticks;
        for (int exponent = qFloor(std::log10(range.lower)); exponent <= std::log10(range.upper); ++exponent) {
            for (const int digit : tickCount() > 3 ? QList{1, 2, 5} : QList{1, 3})
                ticks += digit * std::pow(10, exponent);
        }
        return ticks;
    }
    QString getTickLabel(double tick, const QLocale& /*locale*/, QChar /*format*/, int /*precision*/) override
    {
        if (m_inPercent)
            return qt(errorText(tick));
        const int exponent = qRound(std::log10(tick));
        return m_isNarrow || exponent == 0 || exponent == 1
                   ? qt(formatNumber(tick))
                   : QStringLiteral("1e%1%2").arg(exponent > 0 ? "+" : "").arg(exponent);
    }
    int getSubTickCount(double /*step*/) override { return 0; }

private:
    bool m_inPercent;
    bool m_isNarrow = false;
};

} // namespace

Plot::Plot(const ModelState& modelState, const QString& title, QWidget* parent)
    : QCustomPlot(parent), m_title(new QCPTextElement(this, title))
{
    setAccessibleName(title);
    setAutoAddPlottableToLegend(false);
    setInteractions(QCP::iRangeDrag | QCP::iRangeZoom);
    axisRect()->setRangeDrag(Qt::Horizontal);
    axisRect()->setRangeZoom(Qt::Horizontal);
    // A fixed left margin keeps stacked plots in line with each other.
    axisRect()->setAutoMargins(QCP::msBottom);
    axisRect()->setMargins({fontMetrics().horizontalAdvance("0.001%") + 12, 4, 12, 0});
    axisRect()->setMinimumMargins({0, 0, 0, 6});
    axisRect()->setMinimumSize(20, 10); // in a low plot, the title comes first
    setMinimumSize(fontMetrics().height() * 4, fontMetrics().height() * 6);

    QFont small = font();
    small.setPointSizeF(small.pointSizeF() * 0.9);
    QFont bold = font();
    bold.setBold(true);
    m_title->setFont(bold);
    m_title->setTextFlags(Qt::AlignLeft | Qt::AlignTop);
    m_title->setMargins({8, 4, 8, 0});
    for (QCPAxis* axis : {xAxis, yAxis}) {
        axis->setTickLabelFont(small);
        axis->setSubTicks(false);
        axis->grid()->setZeroLinePen(Qt::NoPen);
    }
    xAxis->grid()->setVisible(false);

    legend->setFont(small);
    legend->setVisible(true);
    legend->setBorderPen(Qt::NoPen);
    legend->setBrush(Qt::NoBrush);
    legend->setFillOrder(QCPLayoutGrid::foColumnsFirst);
    legend->setRowSpacing(0);
    legend->setIconSize(14, 10);
    legend->setIconTextPadding(4);
    legend->setMargins({0, 4, fontMetrics().height() + 14, 0});
    auto* heading = new QCPLayoutGrid;
    plotLayout()->insertRow(0);
    plotLayout()->addElement(0, 0, heading);
    heading->addElement(0, 0, m_title);
    heading->addElement(0, 1, legend);
    heading->setColumnStretchFactor(1, 0.001);
    plotLayout()->setRowStretchFactor(0, 0.001);
    plotLayout()->setRowSpacing(2);
    applyPalette();
    buildMenu();

    connect(xAxis, qOverload<const QCPRange&>(&QCPAxis::rangeChanged), this, [this](const QCPRange& range) {
        const QCPRange atLeastOnePoint =
            range.size() < 1 ? QCPRange(range.center() - 0.5, range.center() + 0.5) : range;
        const QCPRange bounded = atLeastOnePoint.bounded(wholeRange().lower, wholeRange().upper);
        if (qAbs(bounded.lower - range.lower) + qAbs(bounded.upper - range.upper) > 1e-6)
            xAxis->setRange(bounded);
    });
    connect(this, &QCustomPlot::afterReplot, this, &Plot::placeButtons);
    connect(&modelState, &ModelState::opened, this, &Plot::rebuild);
    connect(this, &QCustomPlot::mousePress, this, [this](QMouseEvent* event) { m_pressedAt = event->pos(); });
    connect(this, &QCustomPlot::mouseRelease, this, [this](QMouseEvent* event) {
        const std::optional<int> point = pointAt(event->pos());
        if (point && (event->pos() - m_pressedAt).manhattanLength() < QApplication::startDragDistance())
            emit pointClicked(*point);
    });
}

void Plot::buildMenu()
{
    setFocusPolicy(Qt::StrongFocus);
    setContextMenuPolicy(Qt::ActionsContextMenu);
    const auto zoom = [this](double factor) {
        xAxis->scaleRange(factor);
        replot(rpQueuedReplot);
    };
    addAction(tr("Save as PNG, PDF or CSV…"), Qt::Key_S, this, &Plot::saveWanted)->setObjectName("savePlot");
    addAction(tr("Copy as an Image"), QKeySequence::Copy, this,
              [this] { QGuiApplication::clipboard()->setPixmap(picture()); });
    addAction(QString())->setSeparator(true);
    addAction(tr("Fill the Window, or Go Back"), Qt::Key_F, this, [this] { toggleFillWindow(*this); });
    addAction(tr("Zoom In"), this, [=] { zoom(0.5); })->setShortcuts({Qt::Key_Plus, Qt::Key_Equal});
    addAction(tr("Zoom Out"), Qt::Key_Minus, this, [=] { zoom(2); });
    addAction(tr("Show Everything"), Qt::Key_0, this, &Plot::showEverything);
    for (QAction* action : actions())
        action->setShortcutContext(Qt::WidgetShortcut);

    m_menu->setText(QStringLiteral("⋯"));
    m_menu->setAccessibleName(tr("Save or zoom"));
    m_menu->setToolTip(m_menu->accessibleName());
    m_menu->setAutoRaise(true);
    m_menu->setFocusPolicy(Qt::NoFocus); // the menu key opens the same
    m_menu->setFixedSize(QSize(1, 1) * (fontMetrics().height() + 6));
    connect(m_menu, &QToolButton::clicked, this,
            [this] { QMenu::exec(actions(), m_menu->mapToGlobal(m_menu->rect().bottomLeft()), nullptr, this); });

    m_unzoom->setObjectName("showEverything");
    m_unzoom->setText(tr("Show All"));
    m_unzoom->setToolTip(tr("Undoes the zoom, as the key 0 does."));
    m_unzoom->setFocusPolicy(Qt::NoFocus);
    m_unzoom->adjustSize();
    m_unzoom->hide();
    connect(m_unzoom, &QToolButton::clicked, this, &Plot::showEverything);
}

void Plot::placeButtons()
{
    m_menu->move(width() - m_menu->width() - 2, 1);
    m_unzoom->move(axisRect()->right() - m_unzoom->width() - 2, axisRect()->bottom() - m_unzoom->height() - 2);
    m_unzoom->setVisible(isZoomed() && xAxis->tickLabels());
}

bool Plot::isZoomed() const
{
    return m_pointCount > 0 && xAxis->range().size() < wholeRange().size() - 0.01;
}

void Plot::link(const std::vector<Plot*>& plots)
{
    for (Plot* leader : plots) {
        leader->m_linked = plots;
        for (Plot* follower : plots) {
            connect(leader->xAxis, qOverload<const QCPRange&>(&QCPAxis::rangeChanged), follower, [=] {
                // A follower that is not rebuilt yet has fewer points, and would shrink the leader's range to its own.
                if (follower != leader && follower->m_pointCount == leader->m_pointCount)
                    follower->xAxis->setRange(leader->xAxis->range());
                if (follower->isVisible())
                    follower->replot(rpQueuedReplot);
            });
        }
    }
}

void Plot::rebuild()
{
    m_isCurrent = isVisible();
    if (!m_isCurrent)
        return;
    clearPlottables();
    clearItems();
    legend->clearItems();
    yAxis->setVisible(true);
    if (m_showsAllLabels && !xAxis->tickLabels()) {
        m_hasTemporaryLabels = true;
        xAxis->setTickLabels(true);
    }
    const bool wasZoomed = isZoomed();
    const int before = std::exchange(m_pointCount, addContent());
    legend->simplify();
    const auto twin = std::find_if(m_linked.begin(), m_linked.end(), [this](const Plot* other) {
        return other != this && other->m_pointCount == m_pointCount;
    });
    if (m_pointCount != before && !(wasZoomed && growsAtEnd() && m_pointCount > before)) // a rerun keeps the zoom
        xAxis->setRange(twin == m_linked.end() ? wholeRange() : (*twin)->xAxis->range());
    replot(rpQueuedReplot);
}

void Plot::setShowsAllLabels(bool showsAll)
{
    m_showsAllLabels = showsAll;
    if (!showsAll && std::exchange(m_hasTemporaryLabels, false))
        xAxis->setTickLabels(false);
    rebuild();
}

void Plot::drawWithAllLabels(const std::function<void(QSize)>& draw)
{
    const auto restore = qScopeGuard([this] { setShowsAllLabels(fillsWindow(*this)); });
    setShowsAllLabels(true);
    const int line = fontMetrics().height();
    draw(size().expandedTo({std::max(plotLayout()->minimumOuterSizeHint().width(), line * 50), line * 22}));
}

QPixmap Plot::picture()
{
    QPixmap drawn;
    drawWithAllLabels([&](QSize size) { drawn = toPixmap(size.width(), size.height(), 2); });
    return drawn;
}

void Plot::showEverything()
{
    xAxis->setRange(wholeRange());
    replot(rpQueuedReplot);
}

void Plot::applyPalette()
{
    const QColor base = palette().color(QPalette::Base);
    const QColor text = palette().color(QPalette::Text);
    setBackground(base);
    m_title->setTextColor(text);
    legend->setTextColor(mutedText(palette()));
    for (QCPAxis* axis : {xAxis, yAxis}) {
        axis->setBasePen(tinted(base, text, 0.3));
        axis->setTickPen(tinted(base, text, 0.3));
        axis->setTickLabelColor(mutedText(palette()));
        axis->grid()->setPen(tinted(base, text, 0.08));
    }
}

void Plot::updateLayout()
{
    const auto widthOf = [](const QCPLayoutElement& element) { return element.minimumOuterSizeHint().width(); };
    int needed = widthOf(*m_title) + legend->margins().right();
    int entries = 0;
    for (const QCPLayoutElement* entry : legend->elements(false)) {
        needed += entry ? widthOf(*entry) + legend->columnSpacing() : 0;
        entries += entry ? 1 : 0;
    }
    if (const int wrap = needed > viewport().width() ? (entries + 1) / 2 : 0; wrap != legend->wrap()) {
        legend->setWrap(wrap);
        legend->setFillOrder(QCPLayoutGrid::foColumnsFirst); // arranges the entries anew
    }
    QCustomPlot::updateLayout();
}

bool Plot::event(QEvent* event)
{
    if (event->type() == QEvent::PaletteChange) {
        applyPalette();
        rebuild();
    }
    if (event->type() == QEvent::EnabledChange) // the palette may have changed while its disabled colours applied
        applyPalette();
    if (event->type() == QEvent::Show)
        m_isCurrent ? replot(rpQueuedReplot) : rebuild();
    if (event->type() == QEvent::Resize)
        placeButtons();
    if (event->type() == QEvent::ParentChange && fillsWindow(*this) != m_showsAllLabels)
        setShowsAllLabels(!m_showsAllLabels);
    if (event->type() == QEvent::FocusIn || event->type() == QEvent::FocusOut) {
        m_title->setTextColor(palette().color(hasFocus() ? QPalette::Link : QPalette::Text));
        replot(rpQueuedReplot);
    }
    if (event->type() != QEvent::ToolTip)
        return QCustomPlot::event(event);
    const auto* help = static_cast<QHelpEvent*>(event);
    m_hoveredAt = help->pos();
    const std::optional<int> point = pointAt(help->pos());
    QToolTip::showText(help->globalPos(), plainToolTip(point ? describe(*point) : std::vector{toolTip().toStdString()}),
                       this);
    return true;
}

void Plot::keyPressEvent(QKeyEvent* event)
{
    m_pressedAt = {};
    if (event->key() == Qt::Key_Left || event->key() == Qt::Key_Right)
        step(event->key() == Qt::Key_Left ? -1 : 1);
    else
        QCustomPlot::keyPressEvent(event);
}

void Plot::mouseDoubleClickEvent(QMouseEvent* event)
{
    m_pressedAt = {}; // the release that follows is no click
    if (event->button() == Qt::LeftButton)
        toggleFillWindow(*this);
}

void Plot::step(int direction)
{
    xAxis->moveRange(direction * xAxis->range().size() / 8);
    replot(rpQueuedReplot);
}

std::optional<int> Plot::pointAt(const QPoint& position) const
{
    const int point = qRound(xAxis->pixelToCoord(position.x()));
    return axisRect()->rect().contains(position) && point >= 0 && point < m_pointCount ? std::optional(point)
                                                                                       : std::nullopt;
}

QCPGraph* Plot::addMarks(const QString& name, const QCPScatterStyle& style)
{
    QCPGraph* marks = addGraph();
    marks->setName(name);
    marks->setLineStyle(QCPGraph::lsNone);
    marks->setScatterStyle(style);
    return marks;
}

QCPItemText* Plot::addLabel(const QString& text, const QColor& color, Qt::Alignment alignment)
{
    auto* label = new QCPItemText(this);
    label->setText(text);
    label->setFont(legend->font());
    label->setColor(color);
    label->setPositionAlignment(alignment);
    label->setPadding({4, 1, 4, 1});
    return label;
}

void Plot::placeLabel(QCPItemText& label, QPointF point, QPointF offset)
{
    auto* anchor = new QCPItemTracer(this);
    anchor->setStyle(QCPItemTracer::tsNone);
    anchor->position->setCoords(point);
    label.position->setParentAnchor(anchor->position);
    label.position->setCoords(offset);
}

void Plot::explainEmptiness(const QString& text)
{
    QCPItemText* label = addLabel(text, mutedText(palette()), Qt::AlignCenter);
    label->setTextAlignment(Qt::AlignCenter);
    label->position->setType(QCPItemPosition::ptAxisRectRatio);
    label->position->setCoords(0.5, 0.5);
    yAxis->setVisible(false);
}

void Plot::useLogScale(bool inPercent)
{
    yAxis->setScaleType(QCPAxis::stLogarithmic);
    yAxis->setTicker(QSharedPointer<DecadeTicker>::create(inPercent));
}

} // namespace halfwise
