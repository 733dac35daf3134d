#include "app/gui/widgets/plots/ModulePlot.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"
#include "core/report/findings/Verdict.h"

#include <fmt/core.h>

namespace halfwise {

ModulePlot::ModulePlot(const ModelState& modelState, const RunState& run, Selection& selection, const QString& title,
                       QWidget* parent)
    : ReportPlot(modelState, run, title, parent), m_modelState(modelState), m_selection(selection)
{
    useLogScale();
    xAxis->setTicks(false); // `ModuleAxis` names the marks
    addDepthActions();
    connect(&modelState, &ModelState::aboutToOpen, this, [this] { m_marks.clear(); });
    connect(&selection, &Selection::changed, this, &ModulePlot::showSelection);
    connect(&selection.openModules(), &OpenModules::changed, this, &ModulePlot::rebuild);
    connect(this, &Plot::pointClicked, this, [this](int place) {
        if (!m_hasToggled)
            m_selection.select({Item::Kind::Module, m_marks.at(static_cast<std::size_t>(place)).module});
    });
}

void ModulePlot::addDepthActions()
{
    OpenModules& open = m_selection.openModules();
    addAction(QString())->setSeparator(true);
    addAction(tr("Open the Selected Mark"), Qt::Key_Down, this, [this, &open] {
        const std::size_t place = placeOf(m_selection.module().value_or(ModuleTree::kRoot));
        if (place < m_marks.size() && !m_modelState.tree()->modules()[m_marks[place].module].children.empty())
            open.open(m_marks[place].module);
    });
    addAction(tr("Close the Module Around It"), Qt::Key_Up, this, [this, &open] {
        const std::size_t selected = m_selection.module().value_or(ModuleTree::kRoot);
        const std::size_t place = placeOf(selected);
        if (place == m_marks.size())
            return;
        const bool isAbove =
            m_marks[place].module != selected && m_modelState.tree()->isWithin(m_marks[place].module, selected);
        const std::size_t above = isAbove ? selected : ModuleAxis::enclosing(*m_modelState.tree(), m_marks[place]);
        if (above == ModuleTree::kRoot)
            return;
        m_selection.select({Item::Kind::Module, above});
        open.close(above);
    });
    addAction(tr("A Mark for Each Block"), Qt::Key_Home, &open, &OpenModules::showBlocks);
    addAction(tr("Show the Selection's Operations"), Qt::Key_O, &m_selection, &Selection::operationsWanted);
    for (QAction* action : actions())
        action->setShortcutContext(Qt::WidgetShortcut);
}

int ModulePlot::populate(const RunReport& report)
{
    if (!m_modelState.tree())
        return 0;
    m_marks = summarizeInSight(report, *m_modelState.tree(), m_selection.openModules().all());
    m_names = new ModuleAxis(*this, *m_modelState.tree(), m_marks);
    m_names->setVisible(xAxis->tickLabels());

    m_highlight = new QCPItemRect(this);
    m_highlight->setLayer("grid");
    m_highlight->setAntialiased(false);
    m_highlight->setPen(tinted(palette().color(QPalette::Base), palette().color(QPalette::Highlight), 0.6));
    QColor shade = palette().color(QPalette::Highlight);
    shade.setAlphaF(0.22F);
    m_highlight->setBrush(shade);
    m_highlight->topLeft->setTypeY(QCPItemPosition::ptAxisRectRatio);
    m_highlight->bottomRight->setTypeY(QCPItemPosition::ptAxisRectRatio);
    showSelection();

    plotMarks(report);
    return static_cast<int>(m_marks.size());
}

void ModulePlot::updateLayout()
{
    Plot::updateLayout();
    const bool hasNames = m_names && m_names->visible();
    if (hasNames)
        m_names->arrange();
    if (const int room = hasNames ? m_names->height() : 0; room != xAxis->padding()) {
        xAxis->setPadding(room);
        Plot::updateLayout();
    }
}

std::size_t ModulePlot::placeOf(std::size_t module) const
{
    auto found = std::ranges::find_if(m_marks, [&](const ModuleSummary& mark) {
        return mark.isOwnCode ? mark.module == module : m_modelState.tree()->isWithin(module, mark.module);
    });
    if (found == m_marks.end())
        found = std::ranges::find_if(
            m_marks, [&](const ModuleSummary& mark) { return m_modelState.tree()->isWithin(mark.module, module); });
    return static_cast<std::size_t>(found - m_marks.begin());
}

std::optional<std::size_t> ModulePlot::placeOf(const std::string& path) const
{
    const std::optional<std::size_t> module = m_modelState.tree()->findModule(path);
    const std::size_t place = module ? placeOf(*module) : m_marks.size();
    return place < m_marks.size() ? std::optional(place) : std::nullopt;
}

/// Shades the marks of the selected module's subtree, or the one mark that covers it.
void ModulePlot::showSelection()
{
    if (!m_highlight || !isCurrent())
        return;
    const std::size_t selected = m_selection.module().value_or(ModuleTree::kRoot);
    const auto overlaps = [&](const ModuleSummary& mark) {
        const ModuleTree& tree = *m_modelState.tree();
        return tree.isWithin(mark.module, selected) || (!mark.isOwnCode && tree.isWithin(selected, mark.module));
    };
    const auto first = std::ranges::find_if(m_marks, overlaps);
    const auto end = std::find_if_not(first, m_marks.end(), overlaps);
    m_highlight->setVisible(selected != ModuleTree::kRoot && first != end);
    m_highlight->topLeft->setCoords(static_cast<double>(first - m_marks.begin()) - 0.5, 0);
    m_highlight->bottomRight->setCoords(static_cast<double>(end - m_marks.begin()) - 0.5, 1);
    if (isVisible())
        replot(rpQueuedReplot);
}

/// Selects the module of the next mark, and keeps it in sight.
void ModulePlot::step(int direction)
{
    if (!m_highlight || m_marks.empty())
        return;
    const std::optional<std::size_t> module = m_selection.module();
    const std::size_t selected = module ? placeOf(*module) : m_marks.size();
    const int place = selected == m_marks.size() ? qCeil(xAxis->range().lower) : static_cast<int>(selected) + direction;
    if (place < 0 || place >= std::ssize(m_marks))
        return;
    if (!xAxis->range().contains(place))
        xAxis->moveRange(place - xAxis->range().center());
    m_selection.select({Item::Kind::Module, m_marks[static_cast<std::size_t>(place)].module});
}

std::optional<int> ModulePlot::pointAt(const QPoint& position) const
{
    const std::optional<int> named = m_names ? m_names->markAt(position) : std::nullopt;
    return named ? named : Plot::pointAt(position);
}

void ModulePlot::mousePressEvent(QMouseEvent* event)
{
    const auto click = m_names && event->button() == Qt::LeftButton ? m_names->toggleAt(event->pos()) : std::nullopt;
    m_hasToggled = click.has_value();
    if (!click)
        return Plot::mousePressEvent(event);
    m_selection.select({Item::Kind::Module, click->module});
    click->opens ? m_selection.openModules().open(click->module) : m_selection.openModules().close(click->module);
}

void ModulePlot::mouseMoveEvent(QMouseEvent* event)
{
    setCursor(m_names && m_names->toggleAt(event->pos()) ? Qt::PointingHandCursor : Qt::ArrowCursor);
    Plot::mouseMoveEvent(event);
}

void ModulePlot::mouseDoubleClickEvent(QMouseEvent* event)
{
    if (!m_hasToggled)
        Plot::mouseDoubleClickEvent(event);
}

std::vector<std::string> ModulePlot::describePoint(const RunReport& /*report*/, int point) const
{
    const ModuleSummary& mark = m_marks.at(static_cast<std::size_t>(point));
    const std::vector<Module>& modules = m_modelState.tree()->modules();
    const bool isSubtree = !mark.isOwnCode && !modules[mark.module].children.empty();
    const auto figure = [](std::string_view name, std::optional<double> value, const auto& text) {
        return value ? fmt::format("{}: {}", name, text(*value)) : std::string();
    };
    const auto number = [](double value) { return formatNumber(value); };
    const auto count = [](std::string_view name, std::uint64_t values) {
        return values > 0 ? fmt::format("{}: {}", name, formatCount(values)) : std::string();
    };
    std::vector<std::string> lines{mark.label(), isSubtree ? fmt::format("{}, with all beneath it", mark.type)
                                                           : fmt::format("{} in {}", mark.type, mark.precisionName())};
    std::ranges::copy(describeHeight(mark, yAxis->pixelToCoord(hoveredAt().y())), std::back_inserter(lines));
    lines.insert(lines.end(), {figure("Peak", mark.peak, [&](double peak) { return peakText(peak, mark.headroom); }),
                               figure("Peak in the reference", mark.differentReferencePeak(), number),
                               figure("Headroom", mark.headroom, headroomText)});
    for (const DTypeRange& wider : mark.widerRanges)
        lines.push_back(fmt::format("Kept in {}: up to {}", dtypeName(wider.dtype), formatNumber(wider.absMax)));
    lines.insert(lines.end(),
                 {figure("RMS", mark.rms, number), figure("Smallest non-zero", mark.absMin, number),
                  count("Overflowed here", mark.overflow), count("Flushed to zero here", mark.underflow),
                  count("Infinite results", mark.infinities - mark.harmlessInfinities),
                  count("Harmless infinities, as of a mask", mark.harmlessInfinities), count("NaN results", mark.nans),
                  figure("Error", mark.error, errorText), figure("Inherited error", mark.inheritedError, errorText),
                  figure(mark.ownErrorModule == mark.module
                             ? "Own error"
                             : "Worst own error, in " + moduleLabel(modules[mark.ownErrorModule].path),
                         mark.ownError, errorText),
                  isSubtree ? "Click its name beneath the plot to open it." : ""});
    return lines;
}

} // namespace halfwise
