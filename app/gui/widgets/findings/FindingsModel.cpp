#include "app/gui/widgets/findings/FindingsModel.h"

#include "app/gui/widgets/Style.h"
#include "core/plan/edits/FixDescription.h"
#include "core/report/findings/FindingGroups.h"

#include <QGuiApplication>
#include <fmt/core.h>

namespace halfwise {

FindingsModel::FindingsModel(const ModelState& modelState, QObject* parent)
    : QAbstractListModel(parent), m_modelState(modelState)
{
}

FindingsModel::Row FindingsModel::rowOf(Finding finding, const Plan& plan, const Fix& offered) const
{
    Row row{.finding = std::move(finding)};
    const ModuleTree& tree = *m_modelState.tree();
    if (row.finding.fix == offered)
        row.finding.fix = {};
    try {
        if (row.finding.moment && !row.finding.rank)
            row.trainingFix = trainingFixFor(row.finding, plan, tree);
    } catch (const Error&) { // a record's plan may name inputs or tensors that this model lacks, and offers no fix
    }
    row.isFixable = (!row.finding.fix.empty() || row.trainingFix) && !m_modelState.isRecord();
    if (row.trainingFix)
        row.fixLine = fmt::format("\nFix: train again with {}.", trainingFixName(*row.trainingFix));
    else if (!row.finding.fix.empty())
        row.fixLine = "\nFix: " + describeFix(row.finding.fix, tree, plan);
    return row;
}

void FindingsModel::setRows(const std::vector<Finding>& findings, const std::vector<std::string>& notes,
                            const Plan& plan, const Fix& offered)
{
    std::vector<Row> rows;
    const auto addFold = [&](std::size_t count, std::string_view singular, std::string_view plural) {
        if (count > 0)
            rows.push_back({Row::Kind::Fold, {.message = formatCount(count, singular, plural)}});
        return static_cast<int>(rows.size()) - 1;
    };
    for (const FindingGroup& cause : groupByCause(findings)) {
        rows.push_back(rowOf(findings[cause.finding], plan, offered));
        const int fold = addFold(cause.followOns.size(), "follow-on finding", "follow-on findings");
        for (const std::size_t index : cause.followOns) {
            Finding followOn = findings[index];
            followOn.fix = {}; // the fix of its cause removes it
            rows.emplace_back(rowOf(std::move(followOn), plan, offered)).fold = fold;
        }
    }
    const std::optional fold =
        findings.empty() ? std::nullopt : std::optional(addFold(notes.size(), "note on this run", "notes on this run"));
    for (const std::string& note : notes)
        rows.push_back({Row::Kind::Note, {.severity = Severity::Note, .message = note}, fold});

    // While a training run grows, its rows stay, and so do the selection, the open folds and the scrolling.
    const auto isSame = [](const Row& a, const Row& b) {
        return a.kind == b.kind && a.finding.kind == b.finding.kind && a.finding.module == b.finding.module;
    };
    if (rows.empty() || !std::ranges::equal(rows, m_rows, isSame)) {
        beginResetModel();
        m_rows = std::move(rows);
        endResetModel();
        return;
    }
    for (std::size_t row = 0; row < rows.size(); ++row)
        rows[row].isOpen = m_rows[row].isOpen;
    m_rows = std::move(rows);
    emit dataChanged(index(0), index(rowCount({}) - 1));
}

void FindingsModel::toggleFold(const QModelIndex& index)
{
    Row& row = m_rows.at(static_cast<std::size_t>(index.row()));
    row.isOpen = !row.isOpen;
    emit dataChanged(index, index);
}

bool FindingsModel::isFolded(const QModelIndex& index) const
{
    const std::optional<int> fold = rowAt(index).fold;
    return fold && !rowAt(this->index(*fold)).isOpen;
}

std::optional<std::size_t> FindingsModel::moduleAt(const QModelIndex& index) const
{
    const Row& row = rowAt(index);
    return row.kind == Row::Kind::Finding ? m_modelState.tree()->findModule(row.finding.module) : std::nullopt;
}

QVariant FindingsModel::data(const QModelIndex& index, int role) const
{
    if (!index.isValid())
        return {};
    const Row& row = rowAt(index);
    const Finding& finding = row.finding;
    if (role == Qt::DecorationRole && row.kind != Row::Kind::Fold)
        return severityIcon(finding.severity);
    if (role == Qt::ForegroundRole && row.kind != Row::Kind::Finding)
        return row.kind == Row::Kind::Fold ? QGuiApplication::palette().link().color()
                                           : mutedText(QGuiApplication::palette());
    if (role == Qt::DisplayRole && row.kind != Row::Kind::Finding)
        return qt((row.kind == Row::Kind::Note ? "" : row.isOpen ? "▾ " : "▸ ") + finding.message);
    if (role == Qt::DisplayRole) {
        const bool namesForward = !finding.forwardSource.empty() && finding.forwardSource != finding.source;
        return qt(fmt::format("{}{}{}: {}{}{}", moduleLabel(finding.module),
                              finding.moment ? fmt::format(", from step {}", finding.moment->step) : "",
                              finding.rank > 0 ? fmt::format(" on rank {}", *finding.rank) : "", finding.message,
                              namesForward
                                  ? fmt::format(" Its forward pass is at {}.",
                                                finding.forwardSource.substr(finding.forwardSource.rfind('/') + 1))
                                  : "",
                              row.fixLine));
    }
    if (role == Qt::ToolTipRole && row.kind == Row::Kind::Finding)
        return plainToolTip({fmt::format("{}: {}, {}", severityName(finding.severity), infoOf(finding.kind).key,
                                         formatCount(finding.count, "value", "values")),
                             finding.op, finding.source, asOptions(finding.fix)});
    return {};
}

} // namespace halfwise
