#include "app/gui/weights/WeightTableModel.h"

#include "app/gui/weights/Coarseness.h"
#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"
#include "core/checkpoint/encoded/Encoded.h"

#include <QGuiApplication>

namespace halfwise {

WeightTableModel::WeightTableModel(const ModelState& modelState, const PlanState& plan, WeightScan& scan,
                                   QObject* parent)
    : ItemTableModel(modelState,
                     {{tr("Tensor"), tr("Each floating or quantised tensor. It sorts into the file's order.")},
                      {tr("Stored"), tr("The dtype or quantised format in the file. It sorts by the bits of a value.")},
                      {tr("Bits"), tr("The bits of each value, with any scales"), true, Qt::AscendingOrder},
                      {tr("Size"), tr("The bytes in the file, with any scales"), true},
                      {tr("Magnitudes"),
                       tr("The histogram of exponents, between fp16's limits. It sorts by the largest magnitude."),
                       false, Qt::DescendingOrder},
                      {tr("Min"), tr("The least finite value"), true, Qt::AscendingOrder},
                      {tr("Max"), tr("The greatest finite value"), true},
                      {tr("fp16 overflow"), tr("Finite values that fp16 makes infinite"), true},
                      {tr("fp16 flushed"), tr("Values that fp16 makes zero"), true},
                      {tr("fp16 error"), tr("The relative L2 error of rounding to fp16"), true},
                      {tr("bf16 error"), tr("The relative L2 error of rounding to bf16"), true}},
                     parent),
      m_plan(plan), m_scan(scan)
{
    connect(&modelState, &ModelState::aboutToOpen, this, [this] { beginResetModel(); });
    connect(&modelState, &ModelState::opened, this, [this] {
        m_tensors.clear();
        for (std::size_t tensor = 0; tensor < m_modelState.tree()->tensors().size(); ++tensor) {
            if (const StoredTensor& stored = m_modelState.tree()->tensors()[tensor];
                stored.encoding || isPlanDType(stored.data.dtype))
                m_tensors.push_back(tensor);
        }
        endResetModel();
    });
    connect(&scan, &WeightScan::changed, this, [this] {
        if (m_scan.isFinished()) // rows that moved with every update could not be clicked
            sort(m_sortColumn, m_sortOrder);
        else if (!m_tensors.empty())
            emit dataChanged(index(0, Histogram), index(rowCount({}) - 1, ColumnCount - 1));
    });
}

QModelIndex WeightTableModel::indexOf(std::size_t tensor) const
{
    return index(static_cast<int>(std::find(m_tensors.begin(), m_tensors.end(), tensor) - m_tensors.begin()), Name);
}

std::optional<double> WeightTableModel::valueOf(std::size_t tensor, int column) const
{
    if (column == Name)
        return tensor;
    if (column < Histogram) {
        const StoredTensor& stored = m_modelState.tree()->tensors()[tensor];
        return column == StoredSize ? static_cast<double>(stored.storedBytes()) : bitsPerValue(stored);
    }
    const WeightProfile* profile = m_scan.of(tensor);
    if (!profile || profile->finite() == 0)
        return std::nullopt;
    switch (column) {
    case Histogram: return std::max(-profile->min, profile->max);
    case Min: return profile->min;
    case Max: return profile->max;
    case Overflow: return profile->in(DType::Fp16).overflow;
    case Flushed: return profile->in(DType::Fp16).flushed;
    default: return profile->errorIn(column == Fp16Error ? DType::Fp16 : DType::Bf16);
    }
}

QVariant WeightTableModel::cellData(const QModelIndex& index, int role) const
{
    const std::size_t tensor = tensorAt(index);
    const int column = index.column();
    const StoredTensor& stored = m_modelState.tree()->tensors()[tensor];
    const std::string& name = stored.name;
    const bool isUnreadable = isUndecodable(stored);
    const WeightProfile* profile = m_scan.of(tensor);
    const std::uint64_t nonFinite = profile ? profile->count - profile->finite() : 0;
    if (role == kItemRole)
        return QVariant::fromValue(Item{Item::Kind::Tensor, tensor});
    if (role == Qt::ToolTipRole)
        return plainToolTip(
            {name, isUnreadable ? "Halfwise cannot decode its format." : "",
             nonFinite > 0 ? formatCount(nonFinite, "value is", "values are") + " stored as inf or NaN." : ""});
    if (role == Qt::DecorationRole && column == Name && (nonFinite > 0 || isUnreadable))
        return severityIcon(Severity::Warning);
    if (column == Name)
        return role == Qt::DisplayRole ? qt(name) : QVariant();

    if ((column == Stored || column == StoredSize) && role == Qt::DisplayRole)
        return qt(column == Stored ? std::string(stored.storedAs()) : formatBytes(stored.storedBytes()));

    const std::optional<double> value = column == Histogram ? std::nullopt : valueOf(tensor, column);
    if (value && role == Qt::DisplayRole)
        return qt(column == Overflow || column == Flushed ? formatCount(static_cast<std::uint64_t>(*value))
                  : column >= Fp16Error                   ? errorText(*value)
                                                          : formatNumber(*value));
    if (value && role == Qt::ForegroundRole && column >= Overflow) {
        if (*value == 0)
            return mutedText(QGuiApplication::palette());
        if (column == Overflow || std::isinf(*value))
            return severityColor(Severity::Error);
        if (column == Flushed)
            return underflowColor();
    }
    return {};
}

Qt::ItemFlags WeightTableModel::flags(const QModelIndex& index) const
{
    const bool movable = index.isValid() && m_plan.isMovable({Item::Kind::Tensor, tensorAt(index)});
    return QAbstractTableModel::flags(index) | (movable ? Qt::ItemIsDragEnabled : Qt::NoItemFlags);
}

void WeightTableModel::sort(int column, Qt::SortOrder order)
{
    m_sortColumn = column;
    m_sortOrder = order;
    if (m_tensors.empty())
        return;
    emit layoutAboutToBeChanged();
    std::vector<std::pair<double, std::size_t>> keyed;
    for (const std::size_t tensor : m_tensors) {
        const std::optional<double> value = valueOf(tensor, column);
        const bool isKnown = value && !std::isnan(*value);
        keyed.emplace_back(!isKnown ? HUGE_VAL : order == Qt::AscendingOrder ? *value : -*value, tensor);
    }
    std::sort(keyed.begin(), keyed.end());

    std::vector<int> rows(m_modelState.tree()->tensors().size());
    for (std::size_t row = 0; row < keyed.size(); ++row)
        rows[keyed[row].second] = static_cast<int>(row);
    const QModelIndexList before = persistentIndexList();
    QModelIndexList after;
    for (const QModelIndex& old : before)
        after += index(rows[tensorAt(old)], old.column());
    changePersistentIndexList(before, after);
    std::transform(keyed.begin(), keyed.end(), m_tensors.begin(), [](const auto& entry) { return entry.second; });
    emit layoutChanged();
}

} // namespace halfwise
