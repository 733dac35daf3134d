#include "core/engine/measure/Watcher.h"

#include <ATen/core/grad_mode.h>

namespace halfwise {
namespace {

bool isHalfTensor(const at::Tensor& tensor)
{
    return isHalf(dtypeOf(tensor.scalar_type()));
}

bool sharesMemory(const at::Tensor& a, const at::Tensor& b)
{
    return storageOf(a) && storageOf(a) == storageOf(b);
}

bool holdsAllOf(at::ScalarType type, const at::Tensor& source)
{
    return c10::promoteTypes(source.scalar_type(), type) == type;
}

} // namespace

Watcher::Watcher(const CompiledProgram& compiled, Scanner::Factory scanner, Diagnose diagnose, Needs expected)
    : m_compiled(compiled), m_factory(std::move(scanner)), m_scans(m_factory), m_diagnose(diagnose),
      m_expected(std::move(expected)), m_steps(compiled.program.steps.size())
{
    for (const Slot& slot : compiled.program.slots)
        m_isWeight.push_back(slot.kind == Slot::Kind::Weight);
}

Values Watcher::operation(std::size_t step, Invocation& invocation, const Values& arguments)
{
    const Instruction& instruction = *m_compiled.instructions[step];
    const OperatorTraits& traits = instruction.traits();
    const Step& place = instruction.step();
    if (place.call == 0 || traits.uninitialised) // a loss function is no part of the model
        return invocation.run(arguments);

    const std::vector<at::Tensor> operands = floatsIn(arguments);
    const bool mayDiagnose = m_diagnose == Diagnose::WhereNeeded && instruction.writes() && !traits.movesValues &&
                             arguments[instruction.destination()].isTensor();
    const auto isDestroyed = [&](const at::Tensor& operand) {
        return mayDiagnose && sharesMemory(operand, arguments[instruction.destination()].toTensor());
    };
    // A write destroys what a diagnosis would need.
    Event event{step};
    Values before = arguments;
    if (const Need expected = expectedAt(step); mayDiagnose) {
        const at::NoGradGuard noPartOfTheModel;
        before = mapFloats(arguments, [&](const at::Tensor& operand) {
            if (expected.operands && isDestroyed(operand))
                event.operands.push_back(m_scans.add(operand));
            return expected.wide && isDestroyed(operand) && isHalfTensor(operand) ? operand.detach().clone() : operand;
        });
    }

    Values results = invocation.run(arguments);
    m_steps[step].repairs = invocation.repairs();
    const at::NoGradGuard noPartOfTheModel;
    if (m_choices)
        m_choices->record(step, instruction, arguments, results);

    const std::vector<at::Tensor> floats = floatsIn(results);
    const auto isFp64 = [](const at::Tensor& tensor) { return tensor.scalar_type() == at::kDouble; };
    // A result that only has its operand's shape, as that of `zeros_like`, takes none of its values.
    m_steps[step].narrowsFp64 = std::ranges::any_of(operands, isFp64) && !std::ranges::all_of(floats, isFp64) &&
                                !instruction.name().ends_with("_like") && !instruction.name().starts_with("new_");
    for (const at::Tensor& result : floats) {
        const bool isView = !instruction.writes() && !operands.empty() && sharesMemory(result, operands[0]);
        if (isView && m_isWeight[place.operands[0]]) { // such as `weight.t()`, which is no activation
            for (const std::size_t slot : place.results)
                m_isWeight[slot] = true;
            continue;
        }
        const bool uniform = std::all_of(operands.begin(), operands.end(),
                                         [&](const at::Tensor& x) { return x.scalar_type() == result.scalar_type(); });
        const bool mayChangeValues = !isView && !(traits.movesValues && uniform);
        const bool mayFlush = mayChangeValues && isHalfTensor(result) && !(traits.neverFlushes && uniform);
        event.results.push_back(
            {result, scanResult(instruction, arguments, result), mayChangeValues, mayFlush, isHalfTensor(result)});
    }

    event.met = needNow(event);
    for (const at::Tensor& operand : operands) {
        if (event.met.operands && !isDestroyed(operand))
            event.operands.push_back(m_scans.add(operand));
    }
    if (event.met.wide)
        compare(event, floats, floatsIn(invocation.inFp32(before)));
    record(std::move(event));
    return results;
}

ScanOnce::Ticket Watcher::scanResult(const Instruction& instruction, const Values& arguments, const at::Tensor& result)
{
    const OperatorTraits& traits = instruction.traits();
    if (!traits.copiesValues && !traits.casts)
        return m_scans.add(result);
    const std::vector<at::Tensor> sources = tensorsIn({arguments.at(0)});
    const bool isExact = std::all_of(sources.begin(), sources.end(), [&](const at::Tensor& source) {
        return isConvertible(source) && holdsAllOf(result.scalar_type(), source);
    });
    return isExact ? m_scans.addCopy(result, sources) : m_scans.add(result);
}

void Watcher::passage(std::size_t step, const at::Tensor& before, const at::Tensor& after)
{
    if (after.is_same(before))
        return;
    const at::NoGradGuard noPartOfTheModel;
    const bool narrows = !holdsAllOf(after.scalar_type(), before);
    Event event{step,
                {{after, narrows ? m_scans.add(after) : m_scans.addCopy(after, {before}), narrows, narrows, narrows}}};
    event.met = needNow(event);
    if (event.met.operands)
        event.operands.push_back(m_scans.add(before));
    if (event.met.wide)
        compare(event, {after}, {before});
    record(std::move(event));
}

void Watcher::guard(std::size_t step, const at::Tensor& condition)
{
    m_guards.emplace_back(step, condition);
}

bool Watcher::hasFailedGuard() const
{
    return std::ranges::any_of(m_guards, [](const auto& guard) { return !guard.second.all().template item<bool>(); });
}

std::optional<Watcher::Need> Watcher::needOf(const Event& event,
                                             const std::function<Statistics(const Result&)>& statistics)
{
    bool isNeeded = false;
    Need need;
    for (const Result& result : event.results) {
        const Statistics values = statistics(result);
        // NaN spreads through everything downstream, so only the operands tell where it began.
        const bool hasNonFinite = !values.allFinite();
        isNeeded = isNeeded || (result.mayChangeValues && hasNonFinite) || (result.mayFlush && values.zeros > 0);
        need.operands = need.operands || hasNonFinite;
        need.wide = need.wide || (result.isNarrow && values.infinities + values.zeros > 0);
    }
    return isNeeded ? std::optional(need) : std::nullopt;
}

Watcher::Need Watcher::expectedAt(std::size_t step) const
{
    if (!m_scans.scanner().defers())
        return {true, true};
    const auto expected = m_expected.find(step);
    return expected == m_expected.end() ? Need() : expected->second;
}

Watcher::Need Watcher::needNow(const Event& event) const
{
    if (m_diagnose == Diagnose::Never)
        return {};
    if (m_scans.scanner().defers())
        return expectedAt(event.step);
    return needOf(event, [&](const Result& result) { return m_scans.peek(result.ticket).value_or(Statistics()); })
        .value_or(Need());
}

void Watcher::compare(Event& event, const std::vector<at::Tensor>& narrow, const std::vector<at::Tensor>& wide)
{
    for (Result& result : event.results) {
        for (std::size_t i = 0; result.isNarrow && i < std::min(narrow.size(), wide.size()); ++i) {
            if (narrow[i].is_same(result.values) && wide[i].sizes() == narrow[i].sizes() &&
                wide[i].scalar_type() != narrow[i].scalar_type())
                result.deviation = m_scans.scanner().compare(narrow[i], wide[i]);
        }
    }
}

void Watcher::record(Event event)
{
    StepMeasurement& step = m_steps[event.step];
    for (Result& result : event.results) {
        step.dtype = dtypeOf(result.values.scalar_type());
        step.computes = step.computes || result.mayChangeValues;
        result.values.reset();
    }
    m_events.push_back(std::move(event));
}

PassMeasurement Watcher::finish()
{
    const std::vector<Statistics> scans = m_scans.collect();
    const std::vector<Deviation> deviations = m_scans.scanner().collectDeviations();
    for (const Event& event : m_events) {
        StepMeasurement& step = m_steps[event.step];
        for (const Result& result : event.results)
            step.results.merge(scans[result.ticket]);
        const std::optional<Need> need = needOf(event, [&](const Result& result) { return scans[result.ticket]; });
        if (!need || m_diagnose == Diagnose::Never)
            continue;
        Need& known = m_needs[event.step];
        known = {known.operands || need->operands, known.wide || need->wide};
        m_hasMissed = m_hasMissed || (need->operands && !event.met.operands) || (need->wide && !event.met.wide);

        StepDiagnosis& diagnosis = step.diagnosis ? *step.diagnosis : step.diagnosis.emplace();
        for (const ScanOnce::Ticket operand : need->operands ? event.operands : std::vector<ScanOnce::Ticket>()) {
            diagnosis.finiteOperands = diagnosis.finiteOperands && scans[operand].allFinite();
            diagnosis.nanOperands = diagnosis.nanOperands || scans[operand].nans > 0;
        }
        for (const Result& result : event.results) {
            if (!need->wide || !result.deviation)
                continue;
            const Deviation& lost = deviations[*result.deviation];
            diagnosis.peak = std::max(diagnosis.peak, lost.peak);
            diagnosis.roundedToInfinity += lost.overflowed;
            diagnosis.flushedToZero += lost.flushed;
            diagnosis.flushedShare = std::max(diagnosis.flushedShare, lost.flushedShare());
        }
    }
    for (const auto& [step, condition] : m_guards)
        m_steps[step].guardFailed = !condition.all().item<bool>();
    return std::move(m_steps);
}

PassMeasurement Watcher::complete(const std::function<Executor()>& restart)
{
    PassMeasurement measured = finish();
    if (!m_hasMissed)
        return measured;
    Watcher informed(m_compiled, m_factory, Diagnose::WhereNeeded, m_needs);
    restart().finish(&informed);
    return informed.finish();
}

} // namespace halfwise
