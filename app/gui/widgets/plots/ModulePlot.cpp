#include "app/gui/widgets/plots/ModulePlot.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

#include <fmt/core.h>

namespace halfwise {
namespace {

/// Names as many columns as there is room for.
class ModuleTicker : public QCPAxisTicker
{
public:
    ModuleTicker(const QCPAxis& axis, QStringList names) : m_axis(axis), m_names(std::move(names)) {}

protected:
    double getTickStep(const QCPRange& range) override
    {
        return std::ceil(range.size() * labelWidth() * 1.2 / std::max(m_axis.axisRect()->width(), 1));
    }

    QString getTickLabel(double tick, const QLocale& /*locale*/, QChar /*format*/, int /*precision*/) override
    {
        // Among many modules, a block's name says more about a place than the ends of a long path do.
        static const QRegularExpression upToNumber(R"(^.*?\.\d+(?=\.))");
        const QFontMetrics metrics(m_axis.tickLabelFont());
        const QString name = m_names.value(qRound(tick));
        const QString block = upToNumber.match(name).captured();
        const bool namesBlock =
            m_axis.range().size() > 60 && metrics.horizontalAdvance(name) > labelWidth() && !block.isEmpty();
        return metrics.elidedText(namesBlock ? block : name, Qt::ElideLeft, labelWidth());
    }

private:
    int labelWidth() const { return QFontMetrics(m_axis.tickLabelFont()).averageCharWidth() * 18; }

    const QCPAxis& m_axis;
    QStringList m_names;
};

} // namespace

ModulePlot::ModulePlot(const ModelState& modelState, const RunState& run, Selection& selection, const QString& title,
                       QWidget* parent)
    : ReportPlot(modelState, run, title, parent), m_modelState(modelState), m_selection(selection)
{
    useLogScale();
    QAction* drill =
        addAction(tr("Show the Selection's Operations"), Qt::Key_O, &selection, &Selection::operationsWanted);
    drill->setShortcutContext(Qt::WidgetShortcut);
    connect(&selection, &Selection::changed, this, &ModulePlot::showSelection);
    connect(this, &Plot::pointClicked, this, [this](int column) {
        m_selection.select({Item::Kind::Module, m_modules[static_cast<std::size_t>(column)]});
    });
}

int ModulePlot::populate(const RunReport& report)
{
    m_modules = report.executionOrder();
    Columns columns;
    QStringList names;
    for (const std::size_t module : m_modules) {
        columns.push_back(&report.modules[module]);
        names += qt(moduleLabel(report.modules[module].path));
    }
    xAxis->setTicker(QSharedPointer<ModuleTicker>::create(*xAxis, names));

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

    plotColumns(report, columns);
    return static_cast<int>(columns.size());
}

/// Shades the columns of the selected module's subtree.
void ModulePlot::showSelection()
{
    if (!m_highlight || !isCurrent())
        return;
    const std::size_t selected = m_selection.module().value_or(ModuleTree::kRoot);
    const auto isWithin = [&](std::size_t module) { return m_modelState.tree()->isWithin(module, selected); };
    const auto first = std::find_if(m_modules.begin(), m_modules.end(), isWithin);
    const auto end = std::find_if_not(first, m_modules.end(), isWithin);
    m_highlight->setVisible(selected != ModuleTree::kRoot && first != end);
    m_highlight->topLeft->setCoords(static_cast<double>(first - m_modules.begin()) - 0.5, 0);
    m_highlight->bottomRight->setCoords(static_cast<double>(end - m_modules.begin()) - 0.5, 1);
    if (isVisible())
        replot(rpQueuedReplot);
}

/// Selects the module of the next column, and keeps it in sight.
void ModulePlot::step(int direction)
{
    if (!m_highlight || m_modules.empty())
        return;
    const auto selected = std::find(m_modules.begin(), m_modules.end(), m_selection.module());
    const int column = selected == m_modules.end() ? qCeil(xAxis->range().lower)
                                                   : static_cast<int>(selected - m_modules.begin()) + direction;
    if (column < 0 || column >= std::ssize(m_modules))
        return;
    if (!xAxis->range().contains(column))
        xAxis->moveRange(column - xAxis->range().center());
    emit pointClicked(column);
}

std::vector<std::string> ModulePlot::describePoint(const RunReport& report, int point) const
{
    const ModuleReport& module = report.modules[m_modules[static_cast<std::size_t>(point)]];
    const auto measure = [](std::string_view name, std::optional<double> value) {
        return value ? fmt::format("{}: {}", name, formatNumber(*value)) : std::string();
    };
    const auto count = [](std::string_view name, std::uint64_t values) {
        return values > 0 ? fmt::format("{}: {}", name, formatCount(values)) : std::string();
    };
    std::vector<std::string> lines{
        moduleLabel(module.path),
        fmt::format("{} in {}", module.type, module.precisionName()),
        module.absMax ? "Largest: " + module.largestText() : "",
        measure("Largest in the reference", module.referenceAbsMax),
        module.headroom > 0 && module.headroom < 1e9 ? measure("Headroom", module.headroom) + "×" : "",
        measure("RMS", module.rms),
        measure("Smallest but zero", module.absMin),
        count("Overflowed here", module.overflow),
        count("Flushed to zero here", module.underflow),
        count("Infinite results", module.infinities),
        count("NaN results", module.nans),
        measure("Error that it inherits", module.inheritedError),
        measure("Its own error", module.ownError),
        measure("Error of its results", module.error)};
    const std::vector<std::string> more = describeHeight(module, yAxis->pixelToCoord(hoveredAt().y()));
    lines.insert(lines.begin() + 2, more.begin(), more.end());
    return lines;
}

} // namespace halfwise
