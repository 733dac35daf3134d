#include "app/gui/training/TrainingRunListModel.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

#include <QPainter>
#include <fmt/core.h>

namespace halfwise {
namespace {

std::string textOf(const TrainingRun& run, int column)
{
    const TrainingReport& report = run.report;
    const Recipe& recipe = report.options.recipe;
    switch (column) {
    case TrainingRunListModel::Label: return run.label();
    case TrainingRunListModel::Optimizer:
        return run.program()
                   ? recipe.optimizer.ownClass
                   : fmt::format("{} {}", recipe.optimizer.name(), formatNumber(recipe.optimizer.learningRate));
    case TrainingRunListModel::Steps: return formatCount(report.stepCount());
    default:
        return report.steps.empty() || !report.steps.back().hasLoss ? "" : formatNumber(report.steps.back().loss, 4);
    }
}

/// Returns a square icon that keeps its colour in a selected row, where Qt would tint it.
QIcon swatch(const QColor& color)
{
    QPixmap square(32, 32);
    square.fill(Qt::white);
    QPainter(&square).fillRect(square.rect().adjusted(3, 3, -3, -3), color);
    QIcon icon(square);
    icon.addPixmap(square, QIcon::Selected);
    return icon;
}

} // namespace

TrainingRunListModel::TrainingRunListModel(TrainingRuns& runs, QObject* parent)
    : TableModel({{tr("Plan"), tr("Each training run. Its box shows or hides its curves.")},
                  {tr("Optimiser"), tr("With its learning rate")},
                  {tr("Steps"), tr("The steps that were made"), true},
                  {tr("Loss"), tr("The loss of the last step"), true}},
                 parent),
      m_runs(runs)
{
    connect(&runs, &TrainingRuns::aboutToRelist, this, [this] { beginResetModel(); });
    connect(&runs, &TrainingRuns::relisted, this, [this] { endResetModel(); });
    connect(&runs, &TrainingRuns::changed, this, [this] {
        if (rowCount({}) > 0)
            emit dataChanged(index(0, 0), index(rowCount({}) - 1, ColumnCount - 1));
    });
}

QVariant TrainingRunListModel::cellData(const QModelIndex& index, int role) const
{
    const TrainingRun& run = m_runs.all().at(static_cast<std::size_t>(index.row()));
    const TrainingReport& report = run.report;
    if (role == Qt::DisplayRole)
        return qt(textOf(run, index.column()));
    if (role == Qt::ToolTipRole)
        return plainToolTip({run.label(), optionsOf(report.plan), report.steps.empty() ? "" : report.runDescription(),
                             report.verdict()});
    if (role == Qt::ForegroundRole && index.column() == Loss && report.outcome.breakdown)
        return severityColor(Severity::Error);
    if (role == Qt::FontRole && run.isEarlier()) {
        QFont font;
        font.setItalic(true);
        return font;
    }
    if (role == Qt::DecorationRole && index.column() == Label)
        return swatch(run.color);
    if (role == Qt::CheckStateRole && index.column() == Label)
        return run.isShown ? Qt::Checked : Qt::Unchecked;
    return {};
}

bool TrainingRunListModel::setData(const QModelIndex& index, const QVariant& value, int role)
{
    if (!index.isValid() || role != Qt::CheckStateRole)
        return false;
    m_runs.setShown(static_cast<std::size_t>(index.row()), value.toInt() == Qt::Checked);
    return true;
}

Qt::ItemFlags TrainingRunListModel::flags(const QModelIndex& index) const
{
    return QAbstractTableModel::flags(index) |
           (index.isValid() && index.column() == Label ? Qt::ItemIsUserCheckable : Qt::NoItemFlags);
}

} // namespace halfwise
