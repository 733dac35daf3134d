#include "app/gui/lanes/LaneSummary.h"

#include "app/gui/state/QtText.h"
#include "core/plan/tree/Blocks.h"

namespace halfwise {
namespace {

constexpr std::size_t kMostLanePatterns = 10;

/// Rows of one kind whose names differ only in their numbers.
struct RowGroup {
    Item first;
    std::vector<const std::string*> names;
    std::uint64_t bytes = 0;
};

std::vector<RowGroup> groupRows(const ModuleTree& tree, const std::vector<LaneModel::Row>& rows)
{
    std::vector<const std::string*> names;
    names.reserve(rows.size());
    for (const auto& [item, bytes] : rows)
        names.push_back(item.kind == Item::Kind::Tensor ? &tree.tensors()[item.index].name
                                                        : &tree.modules()[item.index].path);
    std::vector<RowGroup> groups;
    for (const std::vector<std::size_t>& alike : groupByNumberedName(names)) {
        const std::ptrdiff_t begin = std::ssize(groups);
        for (const std::size_t row : alike) {
            const Item item = rows[row].item;
            auto group = std::find_if(groups.begin() + begin, groups.end(), [&](const RowGroup& other) {
                return other.first.kind == item.kind && other.first.part == item.part;
            });
            if (group == groups.end())
                group = groups.insert(group, {item});
            group->names.push_back(names[row]);
            group->bytes += rows[row].bytes;
        }
    }
    std::ranges::stable_sort(groups, std::greater(),
                             [](const RowGroup& group) { return std::pair(group.bytes, group.names.size()); });
    return groups;
}

/// Returns the end of a group's names, from the last part on that is more than a number: "wo", or "layer.1".
QString endOfNames(const RowGroup& group, const QString& pattern)
{
    const QStringList parts = qt(printable(*group.names[0])).split('.');
    qsizetype first = parts.size() - (group.first.kind == Item::Kind::Tensor ? 2 : 1);
    while (first > 0 && !parts[first].isEmpty() && parts[first][0].isDigit())
        --first;
    return pattern.section(" (", 0, 0).section('.', std::max<qsizetype>(first, 0));
}

} // namespace

LaneSummary::LaneSummary(const ModuleTree& tree, const std::vector<LaneModel::Row>& rows, bool holdsTheRest)
{
    constexpr std::size_t kFewRows = 2;
    const bool isRoot =
        rows.size() == 1 && rows[0].item.kind == Item::Kind::Module && rows[0].item.index == ModuleTree::kRoot;
    if (isRoot || (holdsTheRest && rows.size() > kFewRows)) {
        const bool hasEncodings = holdsTheRest && std::ranges::any_of(tree.tensors(), [](const StoredTensor& each) {
                                      return !!each.encoding;
                                  });
        const Item::Part part = isRoot ? rows[0].item.part : Item::Part::Unquantised;
        m_whole = {{hasEncodings ? (isRoot ? tr("all that is not quantised") : tr("all else that is not quantised"))
                    : part == Item::Part::All       ? tr("the whole model")
                    : part == Item::Part::Quantised ? tr("all linear layers")
                                                    : tr("everything else")},
                   {0}};
        return;
    }
    std::vector<RowGroup> groups = groupRows(tree, rows);
    groups.resize(std::min(groups.size(), kMostLanePatterns));
    std::size_t left = rows.size();
    std::vector<std::pair<QString, std::size_t>> ends;
    for (const RowGroup& group : groups) {
        const QString pattern =
            qt(moduleLabel(describeNumberedNames(tree, group.names, group.first.kind == Item::Kind::Tensor)));
        m_whole.patterns += pattern + LaneModel::qualifierOf(tree, group.first);
        m_whole.rowsLeft.push_back(left -= group.names.size());
        const QString end = endOfNames(group, pattern) + LaneModel::qualifierOf(tree, group.first);
        if (const auto known = std::ranges::find(ends, end, &decltype(ends)::value_type::first); known != ends.end())
            known->second += group.names.size();
        else
            ends.emplace_back(end, group.names.size());
    }
    left = rows.size();
    for (const auto& [end, count] : ends) {
        m_brief.patterns += count > 1 ? tr("%1 ×%2").arg(end, qt(formatCount(count))) : end;
        m_brief.rowsLeft.push_back(left -= count);
    }
}

QString LaneSummary::Wording::joined(qsizetype count, const QString& separator) const
{
    QStringList parts = patterns.first(std::min(count, patterns.size()));
    if (const std::size_t left = parts.isEmpty() ? 0 : rowsLeft[static_cast<std::size_t>(parts.size() - 1)]; left > 0)
        parts += tr("%1 more").arg(qt(formatCount(left)));
    return parts.join(separator);
}

qsizetype LaneSummary::Wording::countWithin(const QFontMetrics& metrics, int width) const
{
    qsizetype count = patterns.size();
    while (count > 0 && metrics.horizontalAdvance(joined(count)) > width)
        --count;
    return count;
}

QString LaneSummary::line(const QFontMetrics& metrics, int width) const
{
    const qsizetype whole = m_whole.countWithin(metrics, width);
    if (whole >= std::min<qsizetype>(m_whole.patterns.size(), 3))
        return m_whole.joined(whole);
    return metrics.elidedText(shortest().joined(std::max<qsizetype>(shortest().countWithin(metrics, width), 1)),
                              Qt::ElideRight, width);
}

int LaneSummary::wantedWidth(const QFontMetrics& metrics) const
{
    return metrics.horizontalAdvance(m_whole.joined(4));
}

QStringList LaneSummary::lines() const
{
    return m_whole.joined(m_whole.patterns.size(), "\n").split('\n', Qt::SkipEmptyParts);
}

} // namespace halfwise
