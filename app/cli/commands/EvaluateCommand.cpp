#include "app/cli/PreparedJob.h"
#include "app/jobs/EvaluateJob.h"
#include "core/base/AtomicFile.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"

namespace halfwise {
namespace {

constexpr std::size_t kChangesShown = 5;
constexpr std::size_t kLineBytes = 96;

/// Returns a text as one line of at most that many bytes, from its start or from its end.
std::string excerpt(const std::string& text, std::size_t bytes, bool fromEnd)
{
    const auto isInCharacter = [&](std::size_t place) {
        return (static_cast<unsigned char>(text[place]) & 0xc0U) == 0x80;
    };
    std::size_t cut = fromEnd ? text.size() - std::min(bytes, text.size()) : std::min(bytes, text.size());
    while (cut > 0 && isInCharacter(cut))
        --cut;
    std::string line = text.size() <= bytes ? text : fromEnd ? "…" + text.substr(cut) : text.substr(0, cut) + "…";
    for (std::size_t place = 0; (place = line.find('\n', place)) != std::string::npos;)
        line.replace(place, 1, "↵");
    return printable(line);
}

void printChange(const ChangedSample& change)
{
    const std::string where = change.position ? fmt::format(", from token {}", *change.position) : "";
    printLines(stdout, fmt::format("\nSample {}{}", change.shown.sample, where), Tone::Strong);
    const auto print = [](std::string_view label, const std::string& text) {
        if (!text.empty())
            printLines(stdout, fmt::format("  {:<11}{}", label, text));
    };
    print("input:", excerpt(change.shown.gist(), kLineBytes, change.shown.question.empty()));
    print("expected:", excerpt(change.shown.label, kLineBytes, false));
    const std::string start = excerpt(change.shared, kLineBytes / 3, true) + (change.shared.empty() ? "" : "│");
    print("reference:", start + excerpt(change.rest(change.reference), kLineBytes * 2 / 3, false));
    print("plan:", start + excerpt(change.rest(change.plan), kLineBytes * 2 / 3, false));
}

/// Returns the command that runs one sample watched, under the same plan and settings.
std::string watchCommand(const Arguments& arguments, const Plan& plan, std::uint64_t sample)
{
    CaptureRequest model = arguments.model;
    model.onlySample = std::to_string(sample);
    model.samples.clear();
    std::string command = "halfwise run " + model.shellArguments();
    const bool isFileAlone = !arguments.planFile.empty() && plan == Plan::load(arguments.planFile);
    if (const std::string options = isFileAlone ? "--plan " + shellWord(arguments.planFile) : optionsOf(plan);
        !options.empty())
        command += ' ' + options;
    for (const Option<RunSettings>& option : kSettingOptions) {
        if (option.flag ? arguments.run.settings.*option.flag : option.get(arguments.run.settings) != option.get({}))
            command += ' ' + option.name() + (option.flag ? "" : ' ' + option.get(arguments.run.settings));
    }
    return command + (arguments.engine.empty() ? "" : " --engine " + shellWord(arguments.engine));
}

void printEvaluation(const EvaluationReport& report, const Arguments& arguments, const PreparedJob& job)
{
    const std::vector<std::vector<std::string>> rows = report.table();
    const std::vector<MetricResult> metrics = report.metrics();
    Table table("lrrrr", rows[0]);
    for (std::size_t index = 0; index < metrics.size(); ++index)
        table.add(rows[index + 1],
                  metrics[index].isWorse() && !metrics[index].info().isLikeness ? Tone::Warning : Tone::Plain);
    table.print();

    const std::vector<ChangedSample>& changed = report.changed();
    const std::size_t shown = arguments.style.all ? changed.size() : std::min(changed.size(), kChangesShown);
    for (const ChangedSample& change : std::span(changed).first(shown))
        printChange(change);
    fmt::print("\n");
    if (shown < changed.size())
        fmt::print("These are the first {} of {} changed samples; --all lists every one.\n", shown,
                   formatCount(changed.size()));
    if (!changed.empty()) {
        const auto nonFinite = std::ranges::find(changed, "inf or NaN", &ChangedSample::plan);
        const std::uint64_t sample = (nonFinite == changed.end() ? changed[0] : *nonFinite).shown.sample;
        printLines(stdout,
                   "To find the module, run a sample watched:\n" + watchCommand(arguments, job.input.plan, sample));
    }
    for (const std::vector<std::string>& notes : {report.notes(), job.notes}) {
        for (const std::string& note : notes)
            printLines(stdout, "Note: " + note);
    }
    const std::string verdict = report.verdict();
    for (const Finding& finding : report.findings()) {
        if (verdict.find(finding.message) == std::string::npos)
            printLines(stdout, fmt::format("{}: {}", severityName(finding.severity), printable(finding.message)));
    }
    fmt::print("Evaluated {}.\n", report.runDescription());
    const std::optional<Severity> severity = report.severity();
    printLines(stdout, printable(verdict),
               !severity                     ? Tone::Good
               : severity == Severity::Error ? Tone::Bad
                                             : Tone::Warning);
}

} // namespace

int evaluateCommand(const Arguments& arguments)
{
    if (!arguments.model.onlySample.empty())
        throw badInput("--only-sample is for a watched run. Give 'evaluate' --samples N for a part of the data.");
    ProgressLine line;
    Arguments opening = arguments;
    if (!arguments.model.data.empty()) // nothing is watched, so the capture need not record a whole spread
        opening.model.onlySample = "0";
    PreparedJob job(opening, line.progress());
    job.calibrate(line.progress());
    std::optional<AtomicFile> csv;
    if (!arguments.csv.empty())
        csv.emplace(arguments.csv);
    const auto writeRows = [&](const EvaluationReport& report, const std::vector<SampleRow>& rows) {
        Sheet sheet{std::vector(csv->size() == 0 ? 1 : 0, report.sheetHeading())};
        for (const SampleRow& row : rows)
            sheet.rows.push_back(report.sheetRow(row));
        csv->write(sheet.csv());
    };
    EvaluateResult result = evaluateJob(job.engines, job.input, {arguments.run.settings, arguments.goal.measure},
                                        line.progress(), csv ? EvaluationListener(writeRows) : nullptr);
    line.clear();

    try { // the files come first, since printing fails if the reader of standard output has gone
        if (csv)
            csv->commit();
        saveReports(arguments, {.model = arguments.model.source,
                                .tree = job.input.tree,
                                .plan = job.input.plan,
                                .evaluation = result.report});
    } catch (const Error&) {
        result.interruption = std::current_exception();
    }
    if (arguments.style.json)
        fmt::print("{}\n", dumpJson(result.report.toJson(), 2));
    else
        printEvaluation(result.report, arguments, job);
    return std::move(result).whole().passes() ? 0 : static_cast<int>(Error::Kind::Unsafe);
}

} // namespace halfwise
