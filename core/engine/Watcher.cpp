#include "core/engine/Watcher.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/isfinite.h>
#include <ATen/ops/isinf.h>

namespace halfwise {
namespace {

bool needsLook(const Statistics& result, bool mayChangeValues, bool mayFlush)
{
    // NaN spreads through everything downstream, but only a look at the operands tells where it began.
    return (mayChangeValues && result.infinities + result.nans > 0) || (mayFlush && result.zeros > 0);
}

std::uint64_t countOf(const at::Tensor& mask)
{
    return static_cast<std::uint64_t>(mask.count_nonzero().item<std::int64_t>());
}

} // namespace

Watcher::Watcher(const CompiledProgram& compiled, Scanner::Factory scanner, Looks looks, std::set<std::size_t> flagged)
    : m_compiled(compiled), m_factory(std::move(scanner)), m_scanner(m_factory), m_looks(looks),
      m_flagged(std::move(flagged)), m_steps(compiled.program.steps.size())
{
    for (const Slot& slot : compiled.program.slots)
        m_isWeight.push_back(slot.kind == Slot::Kind::Weight);
}

Values Watcher::operation(std::size_t step, Invocation& invocation, const Values& arguments)
{
    const Instruction& instruction = *m_compiled.instructions[step];
    const OperatorTraits& traits = instruction.traits();
    const Step& place = instruction.step();
    if (place.call == 0) // a loss function is no part of the model
        return invocation.run(arguments);
    if (traits.uninitialised) // views of it are scanned before they are filled, and must not show what the memory held
        return mapFloats(invocation.run(arguments), [](const at::Tensor& tensor) { return tensor.zero_(); });

    const std::vector<at::Tensor> operands = floatsIn(arguments);
    const auto allOperandsAre = [&](at::ScalarType type) {
        return std::all_of(operands.begin(), operands.end(),
                           [&](const at::Tensor& x) { return x.scalar_type() == type; });
    };
    // A write destroys the operand that a close look would need.
    Values before = arguments;
    if (instruction.writes() && !traits.movesValues && m_looks == Looks::WhereNeeded &&
        arguments[instruction.destination()].isTensor() && (!m_scanner->defers() || m_flagged.contains(step)))
        before = mapFloats(arguments, [&](const at::Tensor& operand) {
            return operand.is_alias_of(arguments[instruction.destination()].toTensor()) ? operand.detach().clone()
                                                                                        : operand;
        });

    Values results = invocation.run(arguments);
    m_steps[step].repairs = invocation.repairs();
    const at::NoGradGuard noPartOfTheModel;

    const std::vector<at::Tensor> floats = floatsIn(results);
    bool look = false;
    for (const at::Tensor& result : floats) {
        const bool isView = !instruction.writes() && !operands.empty() && result.is_alias_of(operands[0]);
        if (isView && m_isWeight[place.operands[0]]) { // such as `weight.t()`, which is no activation
            for (const std::size_t slot : place.results)
                m_isWeight[slot] = true;
            continue;
        }
        const bool uniform = allOperandsAre(result.scalar_type());
        const bool mayChangeValues = !isView && !(traits.movesValues && uniform);
        const bool mayFlush =
            mayChangeValues && isHalf(dtypeOf(result.scalar_type())) && !(traits.neverFlushes && uniform);
        look = watch(step, result, mayChangeValues, mayFlush) || look;
    }
    if (look)
        lookClosely(step, floatsIn(before), floats, floatsIn(invocation.replayWide(before)));
    return results;
}

void Watcher::passage(std::size_t step, const at::Tensor& before, const at::Tensor& after)
{
    if (after.is_same(before))
        return;
    const at::NoGradGuard noPartOfTheModel;
    const bool narrows = c10::promoteTypes(before.scalar_type(), after.scalar_type()) != after.scalar_type();
    if (watch(step, after, narrows, narrows))
        lookClosely(step, {before}, {after}, {before});
}

void Watcher::guard(std::size_t step, const at::Tensor& condition)
{
    m_guards.emplace_back(step, condition);
}

bool Watcher::watch(std::size_t step, const at::Tensor& result, bool mayChangeValues, bool mayFlush)
{
    const Scanner::Ticket ticket = m_scanner.add(result);
    m_scans.push_back({step, ticket, mayChangeValues, mayFlush});
    m_steps[step].dtype = dtypeOf(result.scalar_type());
    m_steps[step].computes = m_steps[step].computes || mayChangeValues;
    if (m_looks == Looks::Never)
        return false;
    const Statistics* known = m_scanner->peek(ticket);
    return known ? needsLook(*known, mayChangeValues, mayFlush) : m_flagged.contains(step);
}

void Watcher::lookClosely(std::size_t step, const std::vector<at::Tensor>& operands,
                          const std::vector<at::Tensor>& narrow, const std::vector<at::Tensor>& wide)
{
    std::optional<CloseLook>& stored = m_steps[step].look;
    CloseLook look = stored.value_or(CloseLook());
    for (std::size_t i = 0; i < narrow.size(); ++i) {
        const Statistics* known = m_scanner->peek(m_scanner.add(narrow[i]));
        const Statistics result = known ? *known : scanNow(m_factory, narrow[i]);
        for (std::size_t j = 0; result.finite() < result.count && j < operands.size(); ++j) {
            const Statistics operand = scanNow(m_factory, operands[j]);
            look.finiteOperands = look.finiteOperands && operand.finite() == operand.count;
            look.nanOperands = look.nanOperands || operand.nans > 0;
        }
        if (i >= wide.size() || wide[i].sizes() != narrow[i].sizes() ||
            wide[i].scalar_type() == narrow[i].scalar_type())
            continue;

        const Statistics exact = scanNow(m_factory, wide[i]);
        look.peak = std::max(look.peak, exact.absMax());
        if (result.infinities > 0)
            look.roundedToInfinity += countOf(at::isinf(narrow[i]).logical_and(at::isfinite(wide[i])));
        const double flushBelow = limitsOf(dtypeOf(narrow[i].scalar_type())).smallestSubnormal;
        if (result.zeros > 0 && exact.smallest < flushBelow) {
            const at::Tensor lost = wide[i].masked_select(narrow[i].eq(0).logical_and(wide[i].abs().lt(flushBelow)));
            const Statistics flushed = scanNow(m_factory, lost);
            look.flushedToZero += flushed.count - flushed.zeros;
            look.flushedShare = std::max(look.flushedShare, std::sqrt(flushed.squares / exact.squares));
        }
    }
    stored = look;
}

PassMeasurement Watcher::finish()
{
    const std::vector<Statistics> results = m_scanner->collect();
    for (const Scan& scan : m_scans) {
        StepMeasurement& step = m_steps[scan.step];
        step.results.merge(results[scan.ticket]);
        if (m_looks == Looks::WhereNeeded && !step.look &&
            needsLook(results[scan.ticket], scan.mayChangeValues, scan.mayFlush))
            m_missed.insert(scan.step);
    }
    for (const auto& [step, condition] : m_guards)
        m_steps[step].guardFailed = !condition.all().item<bool>();
    return std::move(m_steps);
}

PassMeasurement Watcher::complete(const std::function<Executor()>& restart)
{
    PassMeasurement measured = finish();
    if (m_missed.empty())
        return measured;
    Watcher informed(m_compiled, m_factory, Looks::WhereNeeded, m_missed);
    restart().finish(&informed);
    return informed.finish();
}

} // namespace halfwise
