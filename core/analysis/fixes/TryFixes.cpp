#include "core/analysis/fixes/TryFixes.h"

#include "core/analysis/fixes/ShortFix.h"
#include "core/plan/Totals.h"

#include <algorithm>

namespace halfwise {
namespace {

/// The most runs spent on fixes: one with the proposed edits, one with the finding's subtree, and for an error one with
/// its parent's.
constexpr int kAttempts = 3;

bool isSame(const Finding& a, const Finding& b)
{
    const std::vector<std::string> ours = a.modules();
    const std::vector<std::string> theirs = b.modules();
    return a.kind == b.kind && a.source == b.source && a.severity == b.severity &&
           std::find_first_of(ours.begin(), ours.end(), theirs.begin(), theirs.end()) != ours.end();
}

const Finding* sameFindingIn(const RunReport& report, const Finding& finding)
{
    const auto counterpart = std::find_if(report.findings.begin(), report.findings.end(),
                                          [&](const Finding& other) { return isSame(finding, other); });
    return counterpart == report.findings.end() ? nullptr : &*counterpart;
}

Edits allEdits(const RunReport& report)
{
    Edits edits;
    for (const Finding& finding : report.findings)
        edits.insert(finding.edits.begin(), finding.edits.end());
    return edits;
}

/// Adds the edits with which a module's whole subtree computes in fp32 or wider.
void widenSubtree(std::size_t module, const ModuleTree& tree, const Resolution& resolution, Edits& edits)
{
    bool hasHalf = false;
    bool hasAutocast = false;
    for (std::size_t inner = module; inner < tree.modules().size(); ++inner) {
        if (!tree.isWithin(inner, module))
            continue;
        hasAutocast = hasAutocast || resolution.autocastOf(inner);
        hasHalf = hasHalf || isHalf(resolution.dtypeOf(inner)) ||
                  std::ranges::any_of(tree.modules()[inner].tensors,
                                      [&](std::size_t tensor) { return isHalf(resolution.tensors[tensor]); });
    }
    const std::string& path = tree.modules()[module].path;
    if (hasAutocast)
        edits.insert(Edit::leavingAutocast(Edit::Reach::Subtree, path));
    if (hasHalf || !hasAutocast)
        edits.insert({Edit::Reach::Subtree, std::max(resolution.dtypeOf(module), DType::Fp32), path});
}

/// Extends a fix that failed: by what the last run proposes for the finding, or else by a subtree that grows with each
/// attempt.
void escalate(Finding& finding, const Finding& remaining, int attempt, const ModuleTree& tree, const Resolution& first)
{
    const std::size_t before = finding.edits.size();
    std::copy_if(remaining.edits.begin(), remaining.edits.end(), std::inserter(finding.edits, finding.edits.end()),
                 [](const Edit& edit) { return edit.precision != Precision(DType::Fp64); });
    if (finding.edits.size() > before)
        return;
    for (const std::string& path : remaining.modules()) {
        std::size_t module = tree.findModule(path).value_or(ModuleTree::kRoot);
        module = attempt > 1 ? tree.modules()[module].parent : module;
        widenSubtree(module, tree, first, finding.edits);
    }
}

/// Adds the edits for errors that showed only once the first error was fixed to that error's fix.
void adoptHiddenErrors(RunReport& report, const RunReport& rerun)
{
    const auto first = std::find_if(report.findings.begin(), report.findings.end(), [](const Finding& finding) {
        return finding.severity == Severity::Error && !finding.edits.empty();
    });
    for (const Finding& found : rerun.findings) {
        if (first != report.findings.end() && found.severity == Severity::Error && !sameFindingIn(report, found))
            first->edits.insert(found.edits.begin(), found.edits.end());
    }
}

} // namespace

void adoptEdits(RunReport& report, const RunReport& informed)
{
    for (Finding& finding : report.findings) {
        if (const Finding* counterpart = sameFindingIn(informed, finding))
            finding.edits.insert(counterpart->edits.begin(), counterpart->edits.end());
    }
}

void tryFixes(RunReport& report, const ModuleTree& tree, const Plan& plan,
              const std::function<RunReport(const Plan&)>& run)
{
    const Resolution resolution = resolve(plan, tree);
    report.fix.reset();
    for (Finding& finding : report.findings)
        finding.fix = {};
    for (int attempt = 1; !allEdits(report).empty(); ++attempt) {
        const Edits tried = allEdits(report);
        Fix whole = shortFixOf(tried, tree, resolution);
        RunReport rerun = run(withFix(plan, whole));
        // The further modules that short rules reach must not bring trouble of their own.
        const auto isNew = [&](const Finding& found) {
            return found.severity != Severity::Note && !sameFindingIn(report, found);
        };
        if (whole != fixOf(tried) && std::ranges::any_of(rerun.findings, isNew))
            rerun = run(withFix(plan, whole = fixOf(tried)));

        for (Finding& finding : report.findings) {
            const Finding* remaining = finding.edits.empty() ? nullptr : sameFindingIn(rerun, finding);
            if (remaining && attempt < kAttempts - (finding.severity == Severity::Error ? 0 : 1))
                escalate(finding, *remaining, attempt, tree, resolution);
            else if (remaining)
                finding.edits.clear();
        }
        if (attempt < kAttempts)
            adoptHiddenErrors(report, rerun);
        if (allEdits(report) != tried)
            continue;

        for (Finding& finding : report.findings)
            finding.fix = sameFindingIn(rerun, finding) ? Fix() : finding.edits == tried ? whole : fixOf(finding.edits);
        const auto isFixed = [](const Finding& finding) { return !finding.fix.empty(); };
        if (std::any_of(report.findings.begin(), report.findings.end(), isFixed))
            report.fix = {whole,
                          rerun.error(),
                          !rerun.firstError(),
                          sumPerModule(tree, resolve(withFix(plan, whole), tree))[ModuleTree::kRoot].allBytes(),
                          false,
                          rerun.outputs,
                          rerun.hasWarnings()};
        return;
    }
}

} // namespace halfwise
