#include "app/gui/training/GradientTableModel.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

#include <QGuiApplication>
#include <fmt/core.h>

namespace halfwise {
namespace {

constexpr double kColouredFrom = 0.01;

std::string describe(std::string_view name, const GradientProfile& profile)
{
    if (profile.count == 0)
        return {};
    std::string text =
        fmt::format("{}: {} in {}", name, formatCount(profile.count, "value", "values"), dtypeName(profile.dtype));
    if (profile.infinities + profile.nans > 0)
        text += fmt::format(", {} inf or NaN", formatCount(profile.infinities + profile.nans));
    if (profile.flushed > 0)
        text += fmt::format(", {} flushed with {} of the norm", formatCount(profile.flushed),
                            formatPercent(profile.flushedNorm));
    return text;
}

std::string describe(const UpdateCounts& updates)
{
    if (updates.meant == 0)
        return {};
    return fmt::format("Updates: {} of {} lost, with {} of the norm", formatCount(updates.lost),
                       formatCount(updates.meant), formatPercent(updates.lostNorm().value_or(0)));
}

} // namespace

GradientTableModel::GradientTableModel(const ModelState& modelState, const TrainingRuns& training, QObject* parent)
    : ItemTableModel(
          modelState,
          {{tr("Module"), tr("Each module without its children. It sorts into the tree's order.")},
           {tr("Dtype"), tr("The dtype of least range that its gradients pass through")},
           {tr("Peak"), tr("The largest magnitude among its gradients, times the loss scale"), true},
           {tr("Flushed"), tr("The share of its gradients that are zero here, and not in a wide dtype"), true},
           {tr("Updates lost"), tr("The share of its updates that were too small to change their weight"), true}},
          parent),
      m_training(training)
{
    connect(&m_training, &TrainingRuns::changed, this, &GradientTableModel::refresh);
}

void GradientTableModel::refresh()
{
    std::vector<Row> rows;
    const StepDetail* detail = m_training.detail();
    for (std::size_t module = 0; detail && module < detail->backward.size(); ++module) {
        const ModuleTraining& measured = detail->backward[module];
        if (measured.parameters.count + measured.activations.count > 0)
            rows.push_back({module, detail->forward[module].path, measured});
    }
    // From step to step the rows stay, and so do the selection and the scrolling.
    const bool staysAlike = !rows.empty() && std::ranges::equal(rows, m_rows, {}, &Row::module, &Row::module);
    updateRows(staysAlike, [&] { m_rows = std::move(rows); });
}

QModelIndex GradientTableModel::indexOf(std::size_t module) const
{
    return index(static_cast<int>(std::ranges::find(m_rows, module, &Row::module) - m_rows.begin()), Name);
}

QVariant GradientTableModel::cellData(const QModelIndex& index, int role) const
{
    const Row& row = m_rows.at(static_cast<std::size_t>(index.row()));
    const int column = index.column();
    if (role == kItemRole)
        return QVariant::fromValue(Item{Item::Kind::OwnCode, row.module});
    if (role == Qt::ToolTipRole)
        return plainToolTip({moduleLabel(row.path), describe("Parameters' gradients", row.measured.parameters),
                             describe("Activations' gradients", row.measured.activations),
                             describe(row.measured.updates)});

    const GradientProfile gradients = row.measured.gradients();
    const double largest = gradients.nans > 0 ? qQNaN() : gradients.infinities > 0 ? qInf() : gradients.absMax;
    const std::optional<double> value = column == Name      ? row.module
                                        : column == Type    ? static_cast<double>(gradients.dtype)
                                        : column == Peak    ? largest
                                        : column == Flushed ? gradients.flushedShare()
                                                            : row.measured.updates.lostShare();
    if (role == kSortRole)
        return std::isnan(value.value_or(0)) ? qInf() : value.value_or(-1);
    if (role == Qt::DisplayRole && value)
        return qt(column == Name   ? moduleLabel(row.path)
                  : column == Type ? std::string(dtypeName(gradients.dtype))
                  : column == Peak ? formatNumber(*value)
                                   : formatPercent(*value));
    if (role == Qt::ForegroundRole && column == Peak && !std::isfinite(largest))
        return severityColor(Severity::Error);
    if (role == Qt::ForegroundRole && column >= Flushed && value)
        return *value >= kColouredFrom ? underflowColor() : mutedText(QGuiApplication::palette());
    return {};
}

} // namespace halfwise
