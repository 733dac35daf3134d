#include "core/watch/FaultLog.h"

#include "core/base/Text.h"

#include <fmt/core.h>

#include <utility>

namespace halfwise {
namespace {

using probe::Beginning;

constexpr std::size_t kMostFaults = 256;

// A scale that has settled skips a step or two. One that starts at 65536 reaches 1 after sixteen.
constexpr std::size_t kSkipsToWarnAtEnd = 3;
constexpr std::size_t kSkipsToFailAtEnd = 5;
constexpr std::size_t kFirstSkipsToFailAtEnd = 17;
constexpr std::size_t kSkipsToFail = 50;

bool isUntraced(const probe::Fault& fault)
{
    return fault.beginning == Beginning::OtherRank || fault.beginning == Beginning::Unwatched;
}

/// One line of code is one cause, in whichever module it shows. So are all bad batches.
bool haveSameCause(const RankFault& a, const RankFault& b)
{
    return a.beginning == b.beginning && a.moment.phase == b.moment.phase && spreads(a.symptom) == spreads(b.symptom) &&
           (a.beginning == Beginning::Input ||
            (a.op == b.op && a.source == b.source && a.innerSource == b.innerSource));
}

} // namespace

void FaultLog::add(const RankFault& fault)
{
    if (!fault.isGrave) {
        if (!m_mild || fault.symptomStep > m_mild->symptomStep ||
            (fault.symptomStep == m_mild->symptomStep && isUntraced(*m_mild)))
            m_mild = fault;
        return;
    }
    const auto isKnown = [&](const RankFault& known) {
        return known.rank == fault.rank && haveSameCause(known, fault);
    };
    if (m_grave.size() >= kMostFaults || std::ranges::any_of(m_grave, isKnown))
        return;
    RankFault& added = m_grave.emplace_back(fault);
    if (fault.symptom == probe::Symptom::Gradients && m_skipsInARow > 0) // the scale has hidden it until now
        added.moment.step = std::min(added.moment.step, m_firstSkipInARow);
}

void FaultLog::noteStep(std::size_t step, bool isSkipped, double scale)
{
    if (!isSkipped && m_mild && m_mild->symptomStep == step && !m_cleaned)
        m_cleaned = m_mild;
    if (m_lastStep && step <= *m_lastStep)
        return;
    m_lastStep = step;
    m_isScaleFalling = std::exchange(m_scale, scale) > scale;
    m_firstSkipInARow = m_skipsInARow == 0 ? step : m_firstSkipInARow;
    m_skipsInARow = isSkipped ? m_skipsInARow + 1 : 0;
    m_skipped += isSkipped ? 1 : 0;
    m_hasUpdated = m_hasUpdated || !isSkipped;
}

std::optional<std::size_t> FaultLog::breakdownStep() const
{
    std::optional<std::size_t> first;
    for (const RankFault& fault : m_grave) {
        if (spreads(fault.symptom))
            first = std::min(first.value_or(fault.symptomStep), fault.symptomStep);
    }
    return first;
}

FaultLog::Verdict FaultLog::verdict(const OptimizerSettings& optimizer, bool hasEnded) const
{
    std::vector<RankFault> faults = m_grave;
    std::ranges::stable_sort(faults, {}, [&](const RankFault& fault) {
        return std::tuple(fault.symptomStep, !spreads(fault.symptom), fault.beginning == Beginning::OtherRank,
                          fault.moment, fault.module < 0, fault.rank != m_preferredRank, fault.rank);
    });
    Verdict verdict;
    std::vector<RankFault> causes;
    for (const RankFault& fault : faults) {
        const auto accountsForIt = [&](const RankFault& cause) {
            return haveSameCause(cause, fault) ||
                   (spreads(cause.symptom) && (isUntraced(fault) || cause.symptomStep == fault.symptomStep));
        };
        if (std::ranges::any_of(causes, accountsForIt))
            continue;
        causes.push_back(fault);
        Finding& finding = verdict.findings.emplace_back(findingFor(fault, optimizer));
        if (fault.symptom == probe::Symptom::Gradients && fault.moment.step < fault.symptomStep && fault.scale <= 1)
            finding.message += " The loss scaler has skipped every step since, and no scale prevents that.";
        if (spreads(fault.symptom) && !verdict.breakdown) {
            verdict.breakdown = fault;
            verdict.breakdownIndex = verdict.findings.size() - 1;
        }
    }
    if (verdict.breakdown)
        return verdict;
    judgeSkips(optimizer, hasEnded, verdict);
    if (m_cleaned) {
        Finding& finding = verdict.findings.emplace_back(findingFor(*m_cleaned, optimizer));
        finding.severity = Severity::Warning;
        finding.message += " The program replaces those gradients before its update.";
    }
    return verdict;
}

void FaultLog::judgeSkips(const OptimizerSettings& optimizer, bool hasEnded, Verdict& verdict) const
{
    const std::size_t atEnd = m_needsUpdate && !m_hasUpdated      ? 1
                              : m_hasUpdated || !m_isScaleFalling ? kSkipsToFailAtEnd
                                                                  : kFirstSkipsToFailAtEnd;
    const bool fails = m_skipsInARow >= (hasEnded ? atEnd : kSkipsToFail);
    if (!m_mild || !(fails || (hasEnded && m_skipsInARow >= kSkipsToWarnAtEnd)))
        return;
    RankFault fault = *m_mild;
    fault.moment.step = fault.symptomStep = m_firstSkipInARow;
    Finding& finding = verdict.findings.emplace_back(findingFor(fault, optimizer));
    finding.severity = fails ? Severity::Error : Severity::Warning;
    finding.message += fmt::format(" The last {} were all skipped.", formatCount(m_skipsInARow, "step", "steps"));
    if (fails) {
        verdict.breakdown = fault;
        verdict.breakdownIndex = verdict.findings.size() - 1;
    }
}

} // namespace halfwise
