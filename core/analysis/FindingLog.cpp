#include "core/analysis/FindingLog.h"

#include <algorithm>

namespace halfwise {

FindingLog::Entry& FindingLog::record(const Sighting& sighting)
{
    const Step& step = sighting.step;
    const std::string& module = m_tree.modules()[step.module].path;
    const auto atSameLine = [&](const auto& fits) {
        return find(sighting.kind, [&](const Entry& known) {
            return known.finding.op == step.operatorName() && known.finding.source == step.source && fits(known);
        });
    };
    const auto isEarlier = [&](const Entry& known) {
        return known.finding.severity == sighting.severity && known.step < sighting.index;
    };
    Entry* entry = atSameLine([&](const Entry& known) { return known.finding.module == module; });
    if (Entry* earlier = !entry && sighting.mayJoin ? atSameLine(isEarlier) : nullptr) {
        earlier->finding.addModule(module);
        return *earlier;
    }
    if (!entry) {
        entry = &add(
            {sighting.kind, sighting.severity, module, std::string(step.operatorName()), 0, std::string(step.source)},
            sighting.index);
        if (step.operation && step.operation->site)
            entry->finding.code = step.operation->site->text;
    }
    entry->finding.count += sighting.count;
    entry->finding.severity = std::min(entry->finding.severity, sighting.severity);
    return *entry;
}

FindingLog::Entry* FindingLog::find(FindingKind kind, const std::function<bool(const Entry&)>& fits)
{
    const auto found = std::ranges::find_if(
        m_entries, [&](const Entry& entry) { return entry.finding.kind == kind && (!fits || fits(entry)); });
    return found == m_entries.end() ? nullptr : &*found;
}

bool FindingLog::hasError() const
{
    return std::ranges::any_of(m_entries, [](const Entry& entry) { return entry.finding.severity == Severity::Error; });
}

std::vector<Finding> FindingLog::take()
{
    std::ranges::stable_sort(m_entries, {}, &Entry::step);
    std::vector<Finding> findings;
    for (Entry& entry : m_entries) {
        entry.finding.message += entry.finding.alsoInSentence();
        findings.push_back(std::move(entry.finding));
    }
    m_entries.clear();
    return findings;
}

} // namespace halfwise
