#include "app/gui/widgets/FindingsModel.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"
#include "core/plan/Totals.h"

#include <QGuiApplication>
#include <fmt/core.h>

#include <numeric>

namespace halfwise {

namespace {

/// Describes a few matches by their names, and more by the number of modules that differ between the two lists.
template <class State>
std::string subjectOfFix(const std::vector<std::string>& matches, const std::vector<State>& before,
                         const std::vector<State>& after)
{
    const std::uint64_t moved = std::inner_product(before.begin(), before.end(), after.begin(), std::uint64_t{0},
                                                   std::plus(), std::not_equal_to());
    if (moved > 0 && (matches.size() > 2 || matches.back().find('[') != std::string::npos))
        return formatCount(moved, "module", "modules");
    std::string what;
    for (const std::string& match : matches) {
        const std::string name = match.starts_with("input:") ? "the input " + match.substr(6)
                                                             : match.substr(match.starts_with("own:") ? 4 : 0);
        what += (what.empty() ? "" : " and ") + (name == "*" ? "everything" : moduleLabel(name));
    }
    return what;
}

std::vector<Precision> precisionsByModule(const ModuleTree& tree, const Resolution& resolution)
{
    std::vector<Precision> precisions;
    precisions.reserve(tree.modules().size());
    for (std::size_t module = 0; module < tree.modules().size(); ++module)
        precisions.push_back(resolution.precisionOf(tree, module));
    return precisions;
}

std::string fixLine(const Fix& fix, const ModuleTree& tree, const Plan& plan, const Resolution& before,
                    std::uint64_t earlier)
{
    const Resolution after = resolve(withFix(plan, fix), tree);
    std::string line = "\nFix: ";
    if (!fix.noAutocast.empty())
        line += fmt::format("take {} out of autocast{}",
                            subjectOfFix(fix.noAutocast, before.withoutAutocast, after.withoutAutocast),
                            fix.rules.empty() ? "" : ", and ");
    if (!fix.rules.empty()) {
        std::vector<std::string> matches(fix.rules.size());
        std::ranges::transform(fix.rules, matches.begin(), &Rule::match);
        std::vector<std::string> targets;
        for (const Rule& rule : fix.rules) {
            if (targets.empty() || (rule.precision.format() && std::ranges::count(targets, rule.precision.name()) == 0))
                targets.push_back(rule.precision.name());
        }
        line += fmt::format("move {} to {}",
                            subjectOfFix(matches, precisionsByModule(tree, before), precisionsByModule(tree, after)),
                            listing(targets, 3));
    }
    const std::uint64_t bytes = sumOfAll(tree, after).allBytes();
    return line + (bytes > earlier ? ", which adds " + formatBytes(bytes - earlier) : "") + '.';
}

/// Returns the source line of a repair and its replacement. Other findings call for no change to the code.
std::string codeLines(const Finding& finding)
{
    const bool isRepair = infoOf(finding.kind).role == FindingKindInfo::Role::Repair;
    return (isRepair && !finding.code.empty() ? "\nLine: " + finding.code : "") +
           (finding.replacement.empty() ? "" : "\nWrite: " + finding.replacement);
}

} // namespace

FindingsModel::FindingsModel(const ModelState& modelState, QObject* parent)
    : QAbstractListModel(parent), m_modelState(modelState)
{
}

void FindingsModel::setRows(std::vector<Finding> rows, const std::vector<std::string>& notes, const Plan& plan)
{
    m_findingCount = static_cast<int>(rows.size());
    for (const std::string& note : notes)
        rows.push_back({.severity = Severity::Note, .message = note});
    // While a training run grows, its rows stay, and so do the selection and the scrolling.
    const auto isSame = [](const Finding& a, const Finding& b) { return a.kind == b.kind && a.module == b.module; };
    const bool staysAlike = !rows.empty() && std::equal(rows.begin(), rows.end(), m_rows.begin(), m_rows.end(), isSame);
    if (!staysAlike)
        beginResetModel();
    m_rows = std::move(rows);
    describeFixes(plan);
    if (staysAlike)
        emit dataChanged(index(0), index(rowCount({}) - 1));
    else
        endResetModel();
}

void FindingsModel::describeFixes(const Plan& plan)
{
    m_fixLines.assign(m_rows.size(), {});
    m_trainingFixes.assign(m_rows.size(), {});
    std::optional<Resolution> before;
    std::uint64_t bytes = 0;
    try {
        for (std::size_t index = 0; index < m_rows.size(); ++index) {
            const Finding& row = m_rows[index];
            const ModuleTree& tree = *m_modelState.tree();
            if (row.fix.empty() && !row.moment)
                continue;
            if (!before)
                bytes = sumOfAll(tree, before.emplace(resolve(plan, tree))).allBytes();
            if (const auto fix = m_trainingFixes[index] =
                    row.moment && !row.rank ? trainingFixFor(row, plan, tree) : std::nullopt)
                m_fixLines[index] = fmt::format("\nFix: train again with {}.", trainingFixName(*fix));
            else if (!row.fix.empty())
                m_fixLines[index] = fixLine(row.fix, tree, plan, *before, bytes);
        }
    } catch (const Error&) { // a record's plan may name inputs or tensors that this model lacks, and offers no fix
    }
}

std::optional<std::size_t> FindingsModel::moduleAt(const QModelIndex& index) const
{
    const Finding& finding = findingAt(index);
    return index.row() >= m_findingCount ? std::nullopt : m_modelState.tree()->findModule(finding.module);
}

QVariant FindingsModel::data(const QModelIndex& index, int role) const
{
    if (!index.isValid())
        return {};
    const Finding& finding = findingAt(index);
    const bool isNote = index.row() >= m_findingCount;
    if (role == Qt::DecorationRole)
        return severityIcon(finding.severity);
    if (role == Qt::ForegroundRole && isNote)
        return mutedText(QGuiApplication::palette());
    if (role == Qt::DisplayRole && isNote)
        return qt(finding.message);
    if (role == Qt::DisplayRole) {
        const auto lineOf = [](const std::string& source) { return source.substr(source.rfind('/') + 1); };
        std::string place = lineOf(finding.source);
        if (!finding.forwardSource.empty() && finding.forwardSource != finding.source)
            place += ", for the forward pass at " + lineOf(finding.forwardSource);
        return qt(fmt::format("{}{}{}: {}{}{}{}", moduleLabel(finding.module),
                              finding.moment ? fmt::format(", from step {}", finding.moment->step) : "",
                              finding.rank > 0 ? fmt::format(" on rank {}", *finding.rank) : "", finding.message,
                              place.empty() ? "" : " (" + place + ")", codeLines(finding),
                              m_fixLines.at(static_cast<std::size_t>(index.row()))));
    }
    if (role == Qt::ToolTipRole && !isNote)
        return plainToolTip({fmt::format("{}: {}, {}", severityName(finding.severity), infoOf(finding.kind).key,
                                         formatCount(finding.count, "value", "values")),
                             finding.op, finding.source, finding.code, asOptions(finding.fix)});
    return {};
}

} // namespace halfwise
