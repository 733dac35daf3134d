#include "core/watch/WatchAnalysis.h"

#include "core/base/Error.h"

namespace halfwise {
namespace {

using Role = probe::StepPart::Role;

/// Ranks that share gradients are never this many steps apart.
constexpr std::size_t kMostOpenSteps = 256;

void fillActivations(ModuleReport& module, const probe::StepPart::Totals& totals)
{
    const std::uint64_t finite = totals.count - totals.infinities - totals.nans;
    module.values = finite;
    module.infinities = totals.infinities;
    module.nans = totals.nans;
    module.overflow = totals.overflow;
    if (finite > 0) {
        module.absMax = totals.absMax;
        module.peak = totals.peak;
        module.rms = std::sqrt(totals.squares / static_cast<double>(finite));
    }
    if (finite > totals.zeros)
        module.absMin = totals.smallest;
    if (totals.overflow > 0 || std::isfinite(totals.headroom))
        module.headroom = totals.overflow > 0 ? 0 : totals.headroom;
}

GradientProfile profileOf(const probe::StepPart::Measure& measure)
{
    const probe::StepPart::Totals& totals = measure.totals;
    const std::uint64_t compared = totals.dtype == DType::Fp16 ? totals.count - totals.zeros + totals.flushed : 0;
    const double share = compared > 0 ? std::min(totals.flushedSquares / static_cast<double>(compared), 1.0) : 0;
    return {totals.dtype,  totals.count, totals.zeros,   totals.infinities, totals.nans,
            totals.absMax, compared,     totals.flushed, std::sqrt(share),  measure.exponents};
}

} // namespace

WatchAnalysis::WatchAnalysis(std::size_t every, bool keepsEveryStep)
{
    m_outcome.program.emplace().every = every;
    if (keepsEveryStep)
        m_everyStep.emplace();
}

std::size_t WatchAnalysis::Rank::moduleAt(std::int64_t index) const
{
    return index >= 0 && index < std::ssize(modules) ? modules[static_cast<std::size_t>(index)] : ModuleTree::kRoot;
}

bool WatchAnalysis::take(std::size_t probe, std::string_view message)
{
    if (!message.starts_with('{')) {
        addPart(m_ranks[probe], probe::StepPart::fromBytes(message));
        return false;
    }
    const Json json = parseJson(message, "A message of the probe");
    const Json& type = json.at("type");
    if (type == "hello")
        greet(probe, json);
    Rank& rank = m_ranks[probe];
    if (type == "model") {
        const std::vector<std::size_t> indices = m_models.add(json);
        for (std::size_t place = 0; place < indices.size(); ++place) {
            const auto index = json.at("indices").at(place).get<std::uint32_t>();
            rank.modules.resize(std::max<std::size_t>(rank.modules.size(), index + 1));
            rank.modules[index] = indices[place];
        }
        m_outcome.device = m_outcome.device.empty() ? json.at("device").get<std::string>() : m_outcome.device;
    } else if (type == "training") {
        beginTraining(rank);
    } else if (type == "stopped") {
        addNote(kStoppedOnFaultNote);
    } else if (type == "optimizer" && m_recipe.optimizer.ownClass.empty()) {
        json.get_to(m_recipe.optimizer);
    } else if (type == "fault") {
        addFault(rank, json.at("fault"));
    } else if (type == "refusal" && !m_refusal) {
        auto refusal = json.get<Refusal>();
        refusal.step += rank.firstStep;
        if ((m_refusal = findingFor(refusal))) {
            m_refusal->module = m_models.tree().modules()[rank.moduleAt(refusal.module)].path;
            m_refusal->rank = rank.number;
        }
    } else if (type == "snapshot") {
        m_outcome.program->snapshot = json.at("path");
        m_faults.preferRank(rank.number);
    } else if (type == "failure") {
        m_outcome.program->failure = json.at("message");
    }
    if (json.contains("note"))
        addNote(json["note"]);
    return type == "model";
}

void WatchAnalysis::greet(std::size_t probe, const Json& message)
{
    const std::size_t firstStep = m_ranks.empty() ? m_steps : m_ranks.begin()->second.firstStep;
    if (m_ranks.empty() && m_steps > 0)
        addNote(fmt::format("A new process of the program begins at step {}.", m_steps));
    m_ranks[probe] = {message.at("rank"), firstStep, firstStep};
    m_outcome.program->ranks = std::max(m_outcome.program->ranks, m_ranks.size());
    m_title = m_title.empty() ? message.at("program").get<std::string>() : m_title;
    m_refusal.reset(); // the program has gone on
}

bool WatchAnalysis::hasTrainingRank() const
{
    return std::ranges::any_of(m_ranks, [](const auto& entry) { return entry.second.trains; });
}

void WatchAnalysis::beginTraining(Rank& rank)
{
    if (!hasTrainingRank()) {
        if (!m_hasTrained && !m_faults.breakdownStep()) {
            m_history = {};
            m_growth = {};
            m_openSteps.clear();
            m_steps = 0;
            if (m_everyStep)
                m_everyStep->clear();
        }
        m_firstTrainingStep = m_steps;
    }
    rank.trains = true;
    rank.firstStep = rank.steps = m_firstTrainingStep;
}

void WatchAnalysis::addNote(const std::string& note)
{
    constexpr std::size_t kMostNotes = 50;
    if (m_outcome.notes.size() < kMostNotes && std::ranges::count(m_outcome.notes, note) == 0)
        m_outcome.notes.push_back(note);
}

void WatchAnalysis::addFault(const Rank& rank, const probe::Fault& fault)
{
    RankFault placed{fault, rank.number, m_models.tree().modules()[rank.moduleAt(fault.module)].path};
    placed.symptomStep += rank.firstStep;
    placed.moment.step += rank.firstStep;
    m_faults.add(placed);
    if (const std::optional<std::size_t> step = m_faults.breakdownStep())
        m_history.keepStepsUpTo(*step);
}

void WatchAnalysis::addPart(Rank& rank, const probe::StepPart& part)
{
    if (!rank.trains && !part.summary.hasLoss && hasTrainingRank())
        return;
    const std::size_t step = rank.firstStep + part.summary.step;
    rank.steps = std::max(rank.steps, step + 1);
    addSummary(step, part.summary);
    m_steps = std::max(m_steps, step + 1);
    if (part.measures.empty() && part.updates.empty())
        return;

    StepDetail detail = detailOf(rank, part);
    const bool isSound = step < m_faults.breakdownStep().value_or(step + 1);
    if (isSound && part.summary.hasFiniteGradients)
        judgeGradients(rank, part, detail, step);
    m_history.add(step, std::move(detail));
    for (const probe::StepPart::Measure& measure : part.measures) {
        const probe::StepPart::Totals& totals = measure.totals;
        if (isSound && totals.role == Role::Activations && totals.overflow == 0 && std::isfinite(totals.headroom))
            m_growth.update(m_history, rank.moduleAt(totals.module), step, totals.headroom, totals.nearestDType);
    }
}

void WatchAnalysis::addSummary(std::size_t step, const probe::StepPart::Summary& part)
{
    if (step + kMostOpenSteps < m_steps)
        return;
    OpenStep& open = m_openSteps.try_emplace(step, OpenStep{{.step = step, .hasLoss = false}}).first->second;
    StepSummary& summary = open.summary;
    summary.seconds = std::max(summary.seconds, part.seconds);
    if (part.hasLoss) {
        open.losses += part.loss;
        open.ranks += 1;
        open.shardSquares += part.shardSquares;
        if (!(part.gradientSquares <= open.gradientSquares) && !std::isnan(open.gradientSquares))
            open.gradientSquares = part.gradientSquares;
        summary.hasLoss = m_hasTrained = true;
        summary.loss = open.losses / open.ranks;
        summary.lossScale = part.scale;
        summary.gradientNorm = std::sqrt(open.gradientSquares + open.shardSquares) / part.scale;
        summary.skipped = summary.skipped || part.skipped;
        m_faults.noteStep(step, part.skipped, part.scale);
        if (std::isfinite(part.loss) && step < m_faults.breakdownStep().value_or(step + 1))
            m_advisor.noteStep(part.scale, part.hasFiniteGradients);
    }
    if (part.hasScaler && m_recipe.lossScale.kind == LossScale::Kind::None)
        m_recipe.lossScale = LossScale::parse("dynamic");
    m_history.put(summary);
    if (m_everyStep) {
        for (std::size_t next = m_everyStep->size(); next <= step; ++next)
            m_everyStep->push_back({.step = next, .hasLoss = false});
        (*m_everyStep)[step] = summary;
    }
    if (m_openSteps.size() > kMostOpenSteps + 1)
        m_openSteps.erase(m_openSteps.begin());
}

StepDetail WatchAnalysis::detailOf(const Rank& rank, const probe::StepPart& part) const
{
    const std::size_t count = m_models.tree().modules().size();
    StepDetail detail{std::vector<ModuleReport>(count), std::vector<ModuleTraining>(count)};
    std::size_t order = 0;
    for (const probe::StepPart::Measure& measure : part.measures) {
        const std::size_t module = rank.moduleAt(measure.totals.module);
        ModuleTraining& gradients = detail.backward[module];
        if (measure.totals.role == Role::Activations) {
            fillActivations(detail.forward[module], measure.totals);
            detail.forward[module].order = order++;
        } else {
            (measure.totals.role == Role::ParameterGradients ? gradients.parameters : gradients.activations) =
                profileOf(measure);
        }
    }
    for (const probe::StepPart::Update& update : part.updates)
        detail.backward[rank.moduleAt(update.module)].updates.merge(update.counts);
    return detail;
}

void WatchAnalysis::judgeGradients(const Rank& rank, const probe::StepPart& part, const StepDetail& detail,
                                   std::size_t step)
{
    const double scale = part.summary.scale;
    m_totals.add(detail, scale);
    GradientComparison comparison;
    for (const probe::StepPart::Measure& measure : part.measures) {
        if (measure.totals.role == Role::Activations || measure.totals.dtype != DType::Fp16)
            continue;
        m_advisor.noteFp16();
        m_advisor.add({.count = 1, .min = 0, .max = measure.totals.absMax}, scale, false);
        const std::size_t module = rank.moduleAt(measure.totals.module);
        const ModuleTraining& gradients = detail.backward[module];
        const GradientProfile& profile =
            measure.totals.role == Role::ParameterGradients ? gradients.parameters : gradients.activations;
        if (profile.flushedNorm > kNotableFlushedShare)
            comparison.underflows.push_back(
                {module, "backward", {}, DType::Fp16, profile.flushed, false, profile.flushedNorm});
    }
    m_findings.addUnderflows(comparison, scale, step);
    for (const probe::StepPart::Update& update : part.updates) {
        const std::size_t module = rank.moduleAt(update.module);
        m_findings.setLostUpdates(module, update.dtype, m_totals.updatesOf(module), step);
    }
}

void WatchAnalysis::finish(int exitStatus, const std::string& signal)
{
    WatchedProgram& program = *m_outcome.program;
    program.isRunning = false;
    program.exitStatus = exitStatus;
    program.signal = signal;
    m_ranks.clear();
}

std::size_t WatchAnalysis::stepsOfAllRanks() const
{
    std::size_t steps = m_steps;
    for (const auto& [probe, rank] : m_ranks)
        steps = rank.trains || !hasTrainingRank() ? std::min(steps, rank.steps) : steps;
    return steps;
}

std::optional<WatchAnalysis::Question> WatchAnalysis::takeQuestion()
{
    const WatchedProgram& program = *m_outcome.program;
    if (m_hasAsked || program.snapshot.empty())
        return std::nullopt;
    const std::optional<RankFault> fault = m_faults.verdict(m_recipe.optimizer, false).breakdown;
    const bool isUnseen = fault && (fault->beginning == probe::Beginning::Unwatched || fault->isCompiled);
    m_hasAsked =
        fault ? isUnseen && fault->moment.phase == Phase::Forward : m_refusal && program.exitStatus.value_or(0) != 0;
    return m_hasAsked ? std::optional(Question{program.snapshot, !fault}) : std::nullopt;
}

void WatchAnalysis::answer(const RunReport& runOfSnapshot)
{
    m_snapshotFindings = runOfSnapshot.findings;
}

void WatchAnalysis::complete(Finding& finding) const
{
    const auto isRepair = [](const Finding& each) { return infoOf(each.kind).role == FindingKindInfo::Role::Repair; };
    const auto isCause = [](const Finding& each) {
        return each.severity == Severity::Error && !each.op.empty() && each.kind != FindingKind::PathChanged;
    };
    const auto isWithin = [](const std::string& path, const std::string& ancestor) {
        return ancestor.empty() || (path + '.').starts_with(ancestor + '.');
    };
    const auto tellsMore = [&](const Finding& each) {
        if (isRepair(finding))
            return isRepair(each) && each.module == finding.module;
        // An overflow that does no harm counts as an error if a later one in a child ruins its module's result.
        const auto liesBeneath = [&](const Finding& other) {
            return other.kind == FindingKind::Overflow && isCause(other) && other.module != each.module &&
                   isWithin(other.module, each.module);
        };
        return isCause(each) && isWithin(each.module, finding.module) &&
               std::ranges::none_of(m_snapshotFindings, liesBeneath);
    };
    const auto found = std::ranges::find_if(m_snapshotFindings, tellsMore);
    if (found == m_snapshotFindings.end())
        return;
    if (!isRepair(finding)) {
        finding.message =
            found->message + " The probe could not see this place, so a run of the snapshot has found it.";
        finding.count = found->count;
    }
    finding.kind = found->kind == FindingKind::ReferenceNonfinite ? finding.kind : found->kind;
    finding.module = found->module;
    finding.op = found->op;
    finding.source = found->source;
    finding.code = found->code;
    finding.replacement = found->replacement;
}

TrainingOutcome WatchAnalysis::outcome() const
{
    TrainingOutcome outcome = m_outcome;
    WatchedProgram& program = *outcome.program;
    program.skippedSteps = m_faults.skippedSteps();
    FaultLog::Verdict faults = m_faults.verdict(m_recipe.optimizer, !program.isRunning);
    if (faults.breakdown) {
        complete(faults.findings[faults.breakdownIndex]);
        outcome.breakdown = faults.findings[faults.breakdownIndex];
        if (!m_hasTrained && faults.breakdown->symptom == probe::Symptom::Loss) // a single value only looks like one
            faults.breakdown->symptom = probe::Symptom::Output;
        program.effect = effectOf(*faults.breakdown);
    }
    if (m_refusal && program.exitStatus.value_or(0) != 0) {
        complete(faults.findings.emplace_back(*m_refusal));
        if (!outcome.breakdown) {
            outcome.breakdown = faults.findings.back();
            program.effect = "PyTorch's error ended the program.";
        }
    }

    outcome.findings = m_findings.all({});
    if (const std::optional<Finding> growth =
            m_growth.finding(m_models.tree(), m_faults.breakdownStep().value_or(m_steps)))
        outcome.findings.push_back(*growth);
    outcome.findings.insert(outcome.findings.end(), faults.findings.begin(), faults.findings.end());
    std::ranges::stable_sort(outcome.findings, {}, &Finding::moment);
    outcome.modules = m_totals.modules(m_models.tree());
    if (m_hasTrained && !outcome.breakdown)
        outcome.advice = m_advisor.advice();
    return outcome;
}

TrainingReport WatchAnalysis::report(bool withEveryStep) const
{
    TrainingReport report{{},
                          {{m_outcome.device.empty() ? "auto" : m_outcome.device, true, std::nullopt}, m_recipe},
                          withEveryStep && m_everyStep ? *m_everyStep : m_history.summaries(),
                          outcome()};
    report.options.recipe.steps = m_steps;
    return report;
}

} // namespace halfwise
