#include "app/gui/compare/CompareModel.h"

#include "app/gui/widgets/Style.h"

#include <QFont>

namespace halfwise {
namespace {

/// Returns the number that a cell sorts by, if it is known. An error or a loss that is NaN counts as the largest.
std::optional<double> figureOf(const PlanFigures& plan, int column)
{
    const auto worstIfNan = [](std::optional<double> value) { return value && std::isnan(*value) ? HUGE_VAL : value; };
    if (column == PlanFigures::Size)
        return static_cast<double>(plan.bytes);
    if (plan.benchmark && plan.benchmark->isMeasured() && column >= PlanFigures::Time)
        return column == PlanFigures::Time ? plan.benchmark->seconds : static_cast<double>(plan.benchmark->peakBytes);
    if (plan.run && column == PlanFigures::Findings) // any error outweighs all warnings
        return static_cast<double>(plan.run->errors + 1) - 1 / static_cast<double>(plan.run->warnings + 1);
    if (plan.run && (column == PlanFigures::Error || column == PlanFigures::Loss))
        return worstIfNan(column == PlanFigures::Error ? plan.run->error : plan.run->loss);
    return std::nullopt;
}

/// Returns the length of a cell's bar, or 0 for no bar. Times on a CPU say nothing about a GPU, so they get none.
double barOf(const PlanFigures& plan, int column)
{
    const double figure = figureOf(plan, column).value_or(0);
    const bool hasBars = column != PlanFigures::Loss && column != PlanFigures::Findings &&
                         (column != PlanFigures::Time || !plan.isTimedOnCpu);
    return hasBars && std::isfinite(figure) ? figure : 0;
}

} // namespace

CompareModel::CompareModel(const PlanState& plan, NamedPlans& namedPlans, QObject* parent)
    : TableModel({{{}, tr("The one in use is bold. F2 renames.")},
                  {{}, tr("The bytes of its weights"), true, Qt::AscendingOrder},
                  {{},
                   tr("The relative distance from the reference of the worst output other than a loss"),
                   true,
                   Qt::AscendingOrder},
                  {{}, tr("The mean over the batches"), true, Qt::AscendingOrder},
                  {{}, tr("Notes are not counted."), true, Qt::AscendingOrder},
                  {{},
                   tr("One forward pass in plain PyTorch. That on a CPU says nothing about a GPU."),
                   true,
                   Qt::AscendingOrder},
                  {{}, tr("Weights and activations of that pass"), true, Qt::AscendingOrder}},
                 parent),
      m_plan(plan), m_namedPlans(namedPlans)
{
}

void CompareModel::refresh()
{
    std::vector<NamedPlan> plans = m_namedPlans.withCurrent();
    std::vector<PlanFigures> figures = m_namedPlans.figuresOf(plans);
    std::vector<std::string> metrics = PlanFigures::metricNames(figures);
    updateRows(plans.size() == m_plans.size() && metrics == m_metrics, [&] {
        std::vector<Heading> headings;
        for (const std::string& name : metrics)
            headings.push_back({qt(printable(name)), tr("On all the data"), true});
        setFurtherHeadings(PlanFigures::ColumnCount, headings);
        m_figures = std::move(figures);
        m_plans = std::move(plans);
        m_metrics = std::move(metrics);
    });
    emit headerDataChanged(Qt::Horizontal, PlanFigures::Time, PlanFigures::Memory);
}

QVariant CompareModel::metricData(const PlanFigures& plan, std::size_t metric, int role) const
{
    const std::optional<MetricResult> result = plan.metric(m_metrics.at(metric));
    if (result && role == Qt::DisplayRole)
        return qt(result->format(result->plan));
    if (result && role == kSortRole)
        return std::isnan(result->plan) ? HUGE_VAL : result->plan;
    if (result && role == Qt::ToolTipRole)
        return plainToolTip({fmt::format("The reference has {}. The change is {} at 95%.",
                                         result->format(result->reference), result->intervalText())});
    if (result && role == Qt::ForegroundRole && result->isWorse() && !result->info().isLikeness)
        return severityColor(Severity::Warning);
    return {};
}

QVariant CompareModel::cellData(const QModelIndex& index, int role) const
{
    const auto row = static_cast<std::size_t>(index.row());
    const PlanFigures& plan = m_figures.at(row);
    if (index.column() >= PlanFigures::ColumnCount)
        return metricData(plan, static_cast<std::size_t>(index.column() - PlanFigures::ColumnCount), role);
    const auto column = static_cast<PlanFigures::Column>(index.column());
    if (role == Qt::DisplayRole || (role == kSortRole && column == PlanFigures::Name))
        return qt(plan.text(column));
    if (role == kSortRole)
        return figureOf(plan, column) ? QVariant(*figureOf(plan, column)) : QVariant();
    if (role == Qt::EditRole)
        return qt(row < m_namedPlans.all().size() ? plan.name : m_plans[row].plan.label());
    if (role == Qt::ToolTipRole)
        return plainToolTip({plan.name, m_plans[row].plan.label(), plan.run ? plan.run->summary : "It has not run.",
                             plan.benchmark ? plan.benchmark->failure : ""});
    if (role == Qt::ForegroundRole && column == PlanFigures::Findings && plan.run &&
        plan.run->errors + plan.run->warnings > 0)
        return severityColor(plan.run->errors > 0 ? Severity::Error : Severity::Warning);
    if (role == Qt::FontRole && column == PlanFigures::Name && m_plans[row].plan.runsLike(m_plan.current())) {
        QFont bold;
        bold.setBold(true);
        return bold;
    }
    if (role != kShareRole || barOf(plan, column) == 0)
        return {};
    double most = 0;
    for (const PlanFigures& other : m_figures)
        most = std::max(most, barOf(other, column));
    return barOf(plan, column) / most;
}

bool CompareModel::setData(const QModelIndex& index, const QVariant& value, int role)
{
    const std::string name = value.toString().trimmed().toStdString();
    const auto row = static_cast<std::size_t>(index.row());
    if (!index.isValid() || role != Qt::EditRole || name.empty() || name == m_plans[row].name)
        return false;
    std::vector<NamedPlan> plans = m_namedPlans.all();
    plans.resize(std::max(plans.size(), row + 1), m_plans[row]);
    plans[row].name = m_namedPlans.freeName(name);
    m_namedPlans.replace(plans, tr("name a plan"));
    return true;
}

QVariant CompareModel::headerData(int section, Qt::Orientation orientation, int role) const
{
    if (role == Qt::DisplayRole && orientation == Qt::Horizontal && section >= 0 && section < PlanFigures::ColumnCount)
        return qt(PlanFigures::heading(static_cast<PlanFigures::Column>(section), m_figures));
    return TableModel::headerData(section, orientation, role);
}

Qt::ItemFlags CompareModel::flags(const QModelIndex& index) const
{
    return QAbstractTableModel::flags(index) |
           (index.column() == PlanFigures::Name ? Qt::ItemIsEditable : Qt::NoItemFlags);
}

} // namespace halfwise
