#include "app/gui/training/TrialListModel.h"

#include "app/gui/Style.h"
#include "core/base/Text.h"

#include <QPainter>
#include <fmt/core.h>

namespace halfwise {
namespace {

std::string textOf(const TrainingReport& report, int column)
{
    const Recipe& recipe = report.options.recipe;
    switch (column) {
    case TrialListModel::Label: return report.label();
    case TrialListModel::Optimizer:
        return fmt::format("{} {}", optimizerName(recipe.optimizer), formatNumber(recipe.learningRate));
    case TrialListModel::Steps: return formatCount(report.steps.size());
    default: return report.steps.empty() ? "" : formatNumber(report.steps.back().loss, 4);
    }
}

/// It keeps its colour in a selected row, where Qt would tint it.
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

TrialListModel::TrialListModel(Trials& trials, QObject* parent) : QAbstractTableModel(parent), m_trials(trials)
{
    connect(&trials, &Trials::aboutToRelist, this, [this] { beginResetModel(); });
    connect(&trials, &Trials::relisted, this, [this] { endResetModel(); });
    connect(&trials, &Trials::changed, this, [this] {
        if (rowCount({}) > 0)
            emit dataChanged(index(0, 0), index(rowCount({}) - 1, ColumnCount - 1));
    });
}

QVariant TrialListModel::data(const QModelIndex& index, int role) const
{
    if (!index.isValid())
        return {};
    const Trial& trial = m_trials.all().at(static_cast<std::size_t>(index.row()));
    const TrainingReport& report = trial.report;
    if (role == Qt::DisplayRole)
        return qt(textOf(report, index.column()));
    if (role == Qt::ToolTipRole)
        return plainToolTip({report.label(), asOptions(report.plan.rules),
                             report.steps.empty() ? "" : report.runDescription(), report.verdict()});
    if (role == Qt::TextAlignmentRole && index.column() >= Steps)
        return static_cast<int>(Qt::AlignRight | Qt::AlignVCenter);
    if (role == Qt::ForegroundRole && index.column() == Loss && report.outcome.breakdown)
        return severityColor(Severity::Error);
    if (role == Qt::DecorationRole && index.column() == Label)
        return swatch(trial.color);
    if (role == Qt::CheckStateRole && index.column() == Label)
        return trial.isShown ? Qt::Checked : Qt::Unchecked;
    return {};
}

bool TrialListModel::setData(const QModelIndex& index, const QVariant& value, int role)
{
    if (!index.isValid() || role != Qt::CheckStateRole)
        return false;
    m_trials.setShown(static_cast<std::size_t>(index.row()), value.toInt() == Qt::Checked);
    return true;
}

QVariant TrialListModel::headerData(int section, Qt::Orientation orientation, int role) const
{
    if (orientation != Qt::Horizontal || section < 0 || section >= ColumnCount)
        return {};
    if (role == Qt::DisplayRole)
        return QStringList{tr("Plan"), tr("Optimiser"), tr("Steps"), tr("Loss")}[section];
    if (role == Qt::ToolTipRole)
        return QStringList{tr("Each training run. Its box shows or hides its curves."), tr("With its learning rate"),
                           tr("The steps that were made"), tr("The loss of the last step")}[section];
    if (role == Qt::TextAlignmentRole)
        return static_cast<int>((section >= Steps ? Qt::AlignRight : Qt::AlignLeft) | Qt::AlignVCenter);
    return {};
}

Qt::ItemFlags TrialListModel::flags(const QModelIndex& index) const
{
    return QAbstractTableModel::flags(index) |
           (index.isValid() && index.column() == Label ? Qt::ItemIsUserCheckable : Qt::NoItemFlags);
}

} // namespace halfwise
