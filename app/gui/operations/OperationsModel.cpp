#include "app/gui/operations/OperationsModel.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

namespace halfwise {
namespace {

std::optional<double> figureOf(const OperationReport& operation, int column)
{
    switch (column) {
    case OperationsModel::Peak: return operation.absMax;
    case OperationsModel::Reference: return operation.referenceAbsMax;
    case OperationsModel::Overflow: return operation.overflow;
    case OperationsModel::Underflow: return operation.underflow;
    default: return std::nullopt;
    }
}

std::string cellOf(const OperationReport& operation, int column)
{
    const std::optional<double> figure = figureOf(operation, column);
    switch (column) {
    case OperationsModel::Module: return moduleLabel(operation.module);
    case OperationsModel::Operator: return qt(operation.op).remove("aten.").remove(".default").toStdString();
    case OperationsModel::Type: return std::string(dtypeName(operation.dtype));
    case OperationsModel::Line: return operation.line();
    case OperationsModel::Peak:
        if (operation.infinities + operation.nans > 0)
            return operation.nans > 0 ? "NaN" : "inf";
        [[fallthrough]];
    case OperationsModel::Reference: return figure ? formatNumber(*figure) : "";
    default: return figure > 0 ? formatCount(static_cast<std::uint64_t>(*figure)) : "";
    }
}

} // namespace

OperationsModel::OperationsModel(QObject* parent)
    : TableModel({{tr("Module"), tr("It sorts into the order of execution.")},
                  {tr("Operation"), tr("PyTorch's operator, or a cast at the module's boundary. Views are left out.")},
                  {tr("Dtype"), tr("The dtype of its result")},
                  {tr("Peak"), tr("The largest magnitude of its result, over all batches"), true},
                  {tr("Reference"), tr("The same in the reference"), true},
                  {tr("Overflow"), tr("Values that it made infinite"), true},
                  {tr("Flushed"), tr("Values that it flushed to zero"), true},
                  {tr("Source line"), tr("The line of the model's code that calls it")}},
                 parent)
{
}

void OperationsModel::setOperations(std::vector<OperationReport> operations, std::string path,
                                    std::set<std::string> harmless)
{
    beginResetModel();
    m_harmless = std::move(harmless);
    m_path = std::move(path);
    m_operations = std::move(operations);
    endResetModel();
}

QVariant OperationsModel::cellData(const QModelIndex& index, int role) const
{
    const OperationReport& operation = m_operations.at(static_cast<std::size_t>(index.row()));
    const int column = index.column();
    if (role == kSortRole && column == Module)
        return index.row();
    if (role == kSortRole && column == Peak && operation.infinities + operation.nans > 0)
        return HUGE_VAL;
    if (role == kSortRole && column >= Peak && column < Line)
        return figureOf(operation, column).value_or(-1);
    if (role == Qt::DisplayRole && column == Module && !m_path.empty())
        return operation.module.size() > m_path.size() ? qt(operation.module.substr(m_path.size() + 1))
                                                       : tr("(itself)");
    if (role == Qt::DisplayRole || role == kSortRole)
        return qt(cellOf(operation, column));
    if (role == Qt::DecorationRole && column == Operator && operation.overflow > 0)
        return severityIcon(Severity::Error);
    const bool isHarmless = m_harmless.contains(operation.module);
    if (role == Qt::ForegroundRole &&
        (column == Overflow || (column == Peak && operation.infinities + operation.nans > 0 && !isHarmless)))
        return severityColor(Severity::Error);
    if (role == Qt::ForegroundRole && column == Underflow)
        return underflowColor();
    if (role == Qt::ToolTipRole)
        return plainToolTip(
            {operation.op + " in " + moduleLabel(operation.module), formatCount(operation.values, "value", "values"),
             operation.absMax ? "Peak of its finite values: " + formatNumber(*operation.absMax) : "",
             operation.infinities > 0
                 ? (isHarmless ? "Harmless infinities: " : "Infinite: ") + formatCount(operation.infinities)
                 : "",
             operation.nans > 0 ? "NaN: " + formatCount(operation.nans) : "", operation.source, operation.code});
    return {};
}

} // namespace halfwise
