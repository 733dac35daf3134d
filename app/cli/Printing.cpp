#include "app/cli/Printing.h"

#include "app/cli/Terminal.h"
#include "core/analysis/Measurement.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/plan/Totals.h"
#include "core/plan/edits/FixDescription.h"
#include "core/report/ModuleSummary.h"
#include "core/report/findings/FindingGroups.h"
#include "core/report/findings/Verdict.h"

#include <algorithm>
#include <sstream>

namespace halfwise {
namespace {

constexpr std::size_t kStepsShown = 10;
constexpr std::size_t kModulesShown = 12;

std::string cell(std::optional<double> value)
{
    return value ? formatNumber(*value) : "";
}

std::string errorCell(std::optional<double> error)
{
    return error ? errorText(*error) : "";
}

std::string cell(std::uint64_t count)
{
    return count > 0 ? formatCount(count) : "";
}

Tone toneOf(Severity severity)
{
    return severity == Severity::Error ? Tone::Bad : severity == Severity::Warning ? Tone::Warning : Tone::Strong;
}

/// Prints modules in the order of execution: every module, or those that overflow and then those that come closest to
/// it.
void printModules(const RunReport& report, const ModuleTree& tree, bool all)
{
    const std::vector<ModuleSummary> summaries = summarizeEachModule(report, tree);
    std::vector<const ModuleSummary*> modules;
    modules.reserve(summaries.size());
    for (const ModuleSummary& module : summaries)
        modules.push_back(&module);
    const std::size_t measured = modules.size();
    const bool hasFormats =
        std::ranges::any_of(modules, [](auto module) { return module->format && module->ownError; });
    const auto urgency = [](const ModuleReport* module) {
        return std::tuple(module->overflow > 0, module->format ? module->ownError.value_or(0) : 0,
                          -module->headroom.value_or(HUGE_VAL));
    };
    std::stable_sort(modules.begin(), modules.end(), [&](auto a, auto b) { return urgency(a) > urgency(b); });
    modules.resize(all ? measured : std::min(measured, kModulesShown));
    std::sort(modules.begin(), modules.end(), [](auto a, auto b) { return a->order < b->order; });

    Table table("lllrrrrrrr", {"Module", "Class", "Dtype", "Peak", "Headroom", "Overflow", "Underflow",
                               "Inherited error", "Own error", "Error"});
    for (const ModuleSummary* module : modules)
        table.add({module->label(), module->type, module->precisionName(), peakText(module->peak, module->headroom),
                   module->headroom ? headroomText(*module->headroom) : "", cell(module->overflow),
                   cell(module->underflow), errorCell(module->inheritedError), errorCell(module->ownError),
                   errorCell(module->error)},
                  module->overflow > 0 ? Tone::Bad : Tone::Plain);
    table.print();
    if (modules.size() < measured)
        fmt::print("These {} of {} modules {}; --all lists every one.\n", modules.size(), measured,
                   hasFormats ? "lose the most to their formats" : "come closest to their dtype's limit");
}

/// Prints lines of code, with the label before the first and the same indent before the others.
void printCode(std::FILE* stream, std::string_view label, const std::string& code)
{
    std::istringstream lines(code);
    for (std::string line; std::getline(lines, line); label = {})
        printLines(stream, fmt::format("  {:<7}{}", label, line));
}

void printOperations(const RunReport& report)
{
    Table table("lllrrrl", {"Module", "Operation", "Dtype", "Peak", "Overflow", "Underflow", "Line"});
    for (const OperationReport& operation : report.operations)
        table.add({moduleLabel(operation.module), operation.op, std::string(dtypeName(operation.dtype)),
                   cell(operation.absMax), cell(operation.overflow), cell(operation.underflow), operation.line()},
                  operation.overflow > 0 ? Tone::Bad : Tone::Plain);
    table.print();
}

/// Prints each cause in full. A follow-on finding gets one line, unless `all` is set.
void printFindings(const std::vector<Finding>& listed, bool all, bool withFixes)
{
    const std::vector<Finding> findings = withFixes ? listed : withoutFixes(listed);
    for (const FindingGroup& cause : groupByCause(listed)) {
        printFinding(stdout, severityName(findings[cause.finding].severity), findings[cause.finding]);
        for (const std::size_t index : cause.followOns) {
            const Finding& finding = findings[index];
            if (all)
                printFinding(stdout, fmt::format("follow-on {}", severityName(finding.severity)), finding);
            else
                printLines(stdout, fmt::format("  follow-on {}: {}", severityName(finding.severity), finding.gist()));
        }
    }
}

void printText(const RunReport& report, const ModuleTree& tree, const Plan& plan, const PrintStyle& style)
{
    if (style.operations.empty())
        printModules(report, tree, style.all);
    else
        printOperations(report);
    printFindings(report.findings, style.all, !report.fix); // one fix for all comes below
    for (const Prediction& prediction : report.forecast.value_or(std::vector<Prediction>()))
        printFinding(stdout, fmt::format("forecast for {}", dtypeName(prediction.dtype)), prediction.finding);
    fmt::print("\n");
    if (report.forecast)
        fmt::print("{}\n", report.forecastSummary());
    for (const std::string& note : report.notes)
        printLines(stdout, "Note: " + note);
    fmt::print("Ran {}.\n", report.runDescription());
    printLines(stdout, report.verification.sentence());
    if (const std::string errors = report.errorsByOutput(); !errors.empty())
        printLines(stdout, printable(errors));
    if (!report.passSeconds.empty())
        fmt::print("The first pass took {} s{}, and the fastest timed pass {} s.\n",
                   formatNumber(report.firstPassSeconds.value_or(0)), report.reference ? " with its reference" : "",
                   formatNumber(*std::min_element(report.passSeconds.begin(), report.passSeconds.end())));
    if (report.fix) {
        printLines(stdout, "\nTo mend the plan, " + describeFix(report.fix->changes, tree, plan), Tone::Strong);
        printLines(stdout, "  fix: " + printable(asOptions(report.fix->changes)));
        printLines(stdout, "  " + printable(report.fix->outcome()));
    }
    fmt::print("\n");
    const std::optional<Severity> severity = severityOf(Verdict(report).safety);
    printLines(stdout, printable(report.verdict()), severity ? toneOf(*severity) : Tone::Good);
}

/// Prints evenly spaced steps, with the last and those around the first loss that is not finite.
void printSteps(const TrainingReport& report, bool all)
{
    const std::size_t count = report.steps.size();
    const std::size_t stride = all ? 1 : (report.stepCount() + kStepsShown - 1) / kStepsShown;
    const auto& cause = report.outcome.breakdown;
    const std::size_t firstBad = report.firstNonFiniteLoss().value_or(cause && cause->moment ? cause->moment->step : 0);
    const bool scales = report.options.recipe.lossScale.kind != LossScale::Kind::None;
    if (std::ranges::none_of(report.steps, &StepSummary::hasLoss))
        return;
    Table table("rrrrrl", {"Step", "Loss", report.options.settings.reference ? "Reference" : "", "Gradient norm",
                           scales ? "Loss scale" : ""});
    for (std::size_t index = 0, next = 0; index < count; ++index) {
        const StepSummary& step = report.steps[index];
        if (!step.hasLoss ||
            !(step.step >= next || index + 1 == count || step.step == firstBad || step.step + 1 == firstBad))
            continue;
        next = (step.step / stride + 1) * stride;
        table.add({std::to_string(step.step), formatNumber(step.loss, 5),
                   step.referenceLoss ? formatNumber(*step.referenceLoss, 5) : "", formatNumber(step.gradientNorm),
                   scales ? formatNumber(step.lossScale, 8) : "", step.skipped ? "skipped" : ""});
    }
    table.print();
}

/// Prints modules in tree order: every module that has gradients, or those that lose the most.
void printModules(const TrainingReport& report, bool all)
{
    std::vector<const ModuleTotals*> modules;
    const auto loss = [](const ModuleTotals* module) {
        return std::max(module->flushedShare.value_or(0), module->lostShare.value_or(0));
    };
    for (const ModuleTotals& module : report.outcome.modules) {
        if (module.gradientDType && (all || (isHalf(*module.gradientDType) && loss(&module) >= kNotableFlushedShare)))
            modules.push_back(&module);
    }
    const std::size_t found = modules.size();
    if (found == 0)
        return;
    std::stable_sort(modules.begin(), modules.end(), [&](auto a, auto b) { return loss(a) > loss(b); });
    modules.resize(all ? found : std::min(found, kModulesShown));
    std::sort(modules.begin(), modules.end());

    const auto percent = [](std::optional<double> share) { return share ? formatPercent(*share) : ""; };
    Table table("llrrr", {"Module", "Gradients", "Gradient peak", "Flushed to zero", "Updates lost"});
    for (const ModuleTotals* module : modules)
        table.add({moduleLabel(module->path), std::string(dtypeName(module->gradientDType.value_or(DType::Fp32))),
                   cell(module->largestGradient), percent(module->flushedShare), percent(module->lostShare)});
    fmt::print("\n");
    table.print();
    if (!all)
        fmt::print("These modules lose the most; --all lists every module and every step.\n");
}

void printText(const TrainingReport& report, const PrintStyle& style)
{
    printSteps(report, style.all);
    printModules(report, style.all);
    printFindings(report.outcome.findings, style.all, true);
    fmt::print("\n");
    for (const std::string& note : report.notes())
        printLines(stdout, "Note: " + note);
    const std::optional<WatchedProgram>& program = report.outcome.program;
    const std::string& advice = report.outcome.advice.reason;
    printLines(stdout, fmt::format("{} {}.{}{}", program ? "Watched" : "Ran", report.runDescription(),
                                   advice.empty() ? "" : "\n", advice));
    const std::optional<Finding>& cause = report.outcome.breakdown;
    if (program && !program->snapshot.empty())
        printLines(stdout,
                   fmt::format("The snapshot is {}. Try fixes on it with 'halfwise {}' or in the window.",
                               printable(program->snapshot),
                               cause && cause->moment.value_or(Moment()).phase == Phase::Backward ? "train" : "run"));
    printLines(stdout, report.verdict(),
               report.worstSeverity() != Severity::Note ? toneOf(report.worstSeverity()) : Tone::Good);
}

template <class Report, class... Context>
int print(const Report& report, const PrintStyle& style, const Context&... context)
{
    if (style.json)
        fmt::print("{}\n", dumpJson(OrderedJson(report), 2));
    else
        printText(report, context..., style);
    return report.firstError() ? static_cast<int>(Error::Kind::Unsafe) : 0;
}

} // namespace

void printFinding(std::FILE* stream, std::string_view label, const Finding& finding)
{
    printLines(stream,
               fmt::format("\n{}: {} in {}{}{}{}", label, infoOf(finding.kind).key,
                           printable(moduleLabel(finding.module)),
                           finding.moment ? fmt::format(" from step {}", finding.moment->step) : "",
                           finding.rank > 0 ? fmt::format(" on rank {}", *finding.rank) : "",
                           finding.limitStep ? "" : ", " + formatCount(finding.count, "value", "values")),
               toneOf(finding.severity));
    printLines(stream, "  " + printable(finding.message));
    if (!finding.source.empty())
        printLines(stream, "  at " + printable(finding.source));
    printCode(stream, "line:", finding.code);
    if (!finding.forwardSource.empty() && finding.forwardSource != finding.source)
        printLines(stream, "  for the forward pass at " + printable(finding.forwardSource));
    printCode(stream, "write:", finding.replacement);
    if (!finding.fix.empty())
        printLines(stream, "  fix: " + printable(asOptions(finding.fix)));
}

int printReport(RunReport report, const ModuleTree& tree, const Plan& plan, const PrintStyle& style)
{
    const std::vector<std::size_t> wanted =
        style.operations.empty() ? std::vector<std::size_t>() : reachesOf({style.operations}, tree)[0].modules;
    std::erase_if(report.operations, [&](const OperationReport& operation) {
        const std::size_t module = tree.findModule(operation.module).value_or(ModuleTree::kRoot);
        return operation.values == 0 ||
               !std::binary_search(wanted.begin(), wanted.end(), tree.modules()[module].identity);
    });
    for (std::size_t index = 0; wanted.empty() && index < report.modules.size(); ++index)
        report.modules[index].exponents = {};
    return print(report, style, tree, plan);
}

int printReport(const TrainingReport& report, const PrintStyle& style)
{
    const int status = print(report, style);
    return status == 0 && report.hasProgramFailed() ? static_cast<int>(Error::Kind::System) : status;
}

} // namespace halfwise
