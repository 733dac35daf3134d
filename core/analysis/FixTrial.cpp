#include "core/analysis/FixTrial.h"

#include "core/plan/Totals.h"

#include <algorithm>

namespace halfwise {
namespace {

/// Each costs a run: the proposal itself, then the finding's whole module, then for an error its parent.
constexpr int kAttempts = 3;

bool isSame(const Finding& a, const Finding& b)
{
    const std::vector<std::string> ours = a.modules();
    const std::vector<std::string> theirs = b.modules();
    return a.kind == b.kind && a.source == b.source && a.severity == b.severity &&
           std::find_first_of(ours.begin(), ours.end(), theirs.begin(), theirs.end()) != ours.end();
}

const Finding* twinIn(const RunReport& report, const Finding& finding)
{
    const auto twin = std::find_if(report.findings.begin(), report.findings.end(),
                                   [&](const Finding& other) { return isSame(finding, other); });
    return twin == report.findings.end() ? nullptr : &*twin;
}

Edits allEdits(const RunReport& report)
{
    Edits edits;
    for (const Finding& finding : report.findings)
        edits.insert(finding.edits.begin(), finding.edits.end());
    return edits;
}

/// Takes what the trial proposes for the finding that remains, or else whole modules, further out with each attempt.
void escalate(Finding& finding, const Finding& remaining, int attempt, const ModuleTree& tree, const Resolution& first)
{
    const std::size_t before = finding.edits.size();
    std::copy_if(remaining.edits.begin(), remaining.edits.end(), std::inserter(finding.edits, finding.edits.end()),
                 [](const Edit& edit) { return edit.precision != DType::Fp64; });
    if (finding.edits.size() > before)
        return;
    for (const std::string& path : remaining.modules()) {
        std::size_t module = tree.findModule(path).value_or(ModuleTree::kRoot);
        module = attempt > 1 ? tree.modules()[module].parent : module;
        finding.edits.insert(
            {Edit::Reach::Subtree, std::max(first.dtypeOf(module), DType::Fp32), tree.modules()[module].path});
    }
}

/// An error that only the trial shows lay hidden behind the first, whose fix is not whole without it.
void adoptHiddenErrors(RunReport& report, const RunReport& trial)
{
    const auto first = std::find_if(report.findings.begin(), report.findings.end(), [](const Finding& finding) {
        return finding.severity == Severity::Error && !finding.edits.empty();
    });
    for (const Finding& found : trial.findings) {
        if (first != report.findings.end() && found.severity == Severity::Error && !twinIn(report, found))
            first->edits.insert(found.edits.begin(), found.edits.end());
    }
}

} // namespace

void adoptEdits(RunReport& report, const RunReport& informed)
{
    for (Finding& finding : report.findings) {
        if (const Finding* twin = twinIn(informed, finding))
            finding.edits.insert(twin->edits.begin(), twin->edits.end());
    }
}

void tryFixes(RunReport& report, const ModuleTree& tree, const Plan& plan,
              const std::function<RunReport(const Plan&)>& run)
{
    const Resolution resolution = resolve(plan, tree);
    report.fix.reset();
    for (Finding& finding : report.findings)
        finding.fix.clear();
    for (int attempt = 1; !allEdits(report).empty(); ++attempt) {
        const Edits tried = allEdits(report);
        Plan edited = plan;
        edited.append(rulesOf(tried));
        const RunReport trial = run(edited);

        for (Finding& finding : report.findings) {
            const Finding* remaining = finding.edits.empty() ? nullptr : twinIn(trial, finding);
            if (remaining && attempt < kAttempts - (finding.severity == Severity::Error ? 0 : 1))
                escalate(finding, *remaining, attempt, tree, resolution);
            else if (remaining)
                finding.edits.clear();
        }
        if (attempt < kAttempts)
            adoptHiddenErrors(report, trial);
        if (allEdits(report) != tried)
            continue;

        for (Finding& finding : report.findings)
            finding.fix = twinIn(trial, finding) ? std::vector<Rule>() : rulesOf(finding.edits);
        const auto isFixed = [](const Finding& finding) { return !finding.fix.empty(); };
        if (std::any_of(report.findings.begin(), report.findings.end(), isFixed))
            report.fix = {rulesOf(tried),
                          trial.error(),
                          !trial.firstError(),
                          sumPerModule(tree, resolve(edited, tree))[ModuleTree::kRoot].allBytes(),
                          false,
                          trial.outputs};
        return;
    }
}

} // namespace halfwise
