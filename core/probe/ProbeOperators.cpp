// The part of Probe that PyTorch calls for each operator and autograd node.

#include "core/probe/Probe.h"

#include <map>

namespace halfwise::probe {
namespace {

/// Stands for autograd's sum of the gradients from all uses of a value.
const Operator kSumOfUses{"sum"};

const Operator& interned(Operator op)
{
    static auto& operators = *new std::map<std::string, Operator>; // other threads may run on while the process ends
    return operators.try_emplace(op.name, op).first->second;
}

} // namespace

std::unique_lock<std::mutex> Probe::lock()
{
    std::unique_lock held(m_mutex, std::try_to_lock);
    if (!held) // the thread that has it may need the interpreter
        m_interpreter.withoutLock([&] { held.lock(); });
    return held;
}

const Operator& Probe::operatorNamed(std::string_view name, std::string_view overload)
{
    const std::size_t colon = std::min(name.find("::"), name.size());
    const std::string space(name.substr(0, colon));
    const std::string own(name.substr(std::min(colon + 2, name.size())));
    const auto held = lock();
    return interned({space + '.' + own + '.' + std::string(overload.empty() ? "default" : overload),
                     space == "aten" ? OperatorTraits::of(own) : OperatorTraits(), space.find("c10d") != space.npos});
}

std::pair<Site, Probe::Account> Probe::locate(const OperatorCall& call)
{
    CallStack& stack = CallStack::ofThisThread();
    const CallStack::Frame* frame = stack.top();
    Site site{{m_step, m_isUpdating && !frame ? Phase::Optimizer : Phase::Forward},
              {frame ? frame->place.module : Place::kOutside, &call.op, {}, m_call}};
    site.isCompiled = stack.isInCompiledCode() || (frame && frame->isNode && frame->ranCompiledCode);
    const auto module = static_cast<std::size_t>(std::max(site.place.module, 0));

    site.followsBackward = m_backward == Backward::Ended;
    site.followsExchange = m_backward == Backward::Running && m_hasExchanged;
    if (!frame && m_backward == Backward::Running) { // autograd's last callbacks, as those of DDP and FSDP
        site.moment.phase = Phase::Backward;
        site.inner = &call.op;
        return {site, {}};
    }
    if (!frame) {
        // A program with no optimiser updates its weights by hand.
        const auto owner = call.results.empty() ? m_owners.end() : m_owners.find(call.results[0].storage);
        if (owner != m_owners.end() && call.results[0].isWritten) {
            site.moment.phase = Phase::Optimizer;
            site.place.module = owner->second;
        }
        return {site, {}};
    }
    // Checkpointing repeats a part of the forward pass within a node, with gradients on.
    if (!frame->isNode || (call.hasGradients && !frame->hasGradients))
        return {site, stack.isInBackward() || site.place.module < 0 ? Account()
                                                                    : Account{StepPart::Role::Activations, module}};

    site.moment.phase = Phase::Backward;
    site.place = frame->place;
    site.inner = &call.op;
    if ((frame->isDifferentiated || frame->accumulates) && call.op.name.starts_with("aten.add"))
        site.place.op = &kSumOfUses;
    // What a loss function does in a wide dtype is no part of any module.
    const bool counts =
        !frame->accumulates && (site.place.module >= 0 || (!call.results.empty() && isHalf(call.results[0].dtype)));
    return {site, counts ? Account{StepPart::Role::ActivationGradients, module} : Account()};
}

void Probe::addLine(Site& site)
{
    Line& line = site.moment.phase == Phase::Backward ? site.innerLine : site.place.line;
    if (!line.file)
        line = m_interpreter.currentLine();
}

void Probe::operatorRan(const OperatorCall& call)
{
    const auto held = lock();
    auto [site, account] = locate(call);
    if (call.endNode > call.firstNode) {
        addLine(site);
        m_nodes.add(call.thread, call.firstNode, call.endNode, m_step, site.place);
    }
    if (call.op.exchanges) {
        m_hasExchanged = true;
        m_hasCollectives = m_hasCollectives || (site.moment.phase == Phase::Forward && site.place.module >= 0);
        for (const Tensors tensors : {call.operands, call.results}) {
            for (const TensorRef& tensor : tensors)
                m_exchanged.try_emplace(tensor.storage, m_host.pin(tensor));
        }
        return;
    }
    // Compiled code may be warming up a CUDA graph, whose pool of memory must hold nothing of the probe's.
    if (call.results.empty() || (site.isCompiled && !m_host.isAtHand(call.results[0])))
        return;
    scanArrivals(call.operands, site);
    scanResults(call, site, account);
}

void Probe::scanArrivals(Tensors tensors, const Site& site)
{
    for (const TensorRef& tensor : m_exchanged.empty() ? Tensors() : tensors) {
        if (!m_exchanged.contains(tensor.storage))
            continue;
        m_scans.scan(tensor, [this, site](const Scanned& scanned) {
            m_provenance.explain(site, Beginning::OtherRank, scanned);
        });
        if (tensor.coversStorage)
            m_exchanged.erase(tensor.storage);
    }
}

void Probe::scanResults(const OperatorCall& call, Site site, const Account& account)
{
    if (account.role == StepPart::Role::ActivationGradients && call.op.traits.casts && !call.operands.empty() &&
        call.results[0].dtype == DType::Fp16 && call.operands[0].dtype != DType::Fp16)
        m_scans.scan(call.operands[0], [this, module = account.module](const Scanned& before) {
            m_totals.addCastToFp16(module, before.values);
        });

    for (const TensorRef& result : call.results) {
        if (m_scans.isImmediate(result)) {
            m_scans.scan(result, [&](const Scanned& scanned) {
                if (!scanned.values.allFinite())
                    addLine(site);
                readResult(call, site, account, scanned);
            });
            continue;
        }
        // By the time that the statistics come, the program is at another line.
        if (const CallStack::Frame* frame = CallStack::ofThisThread().top();
            site.moment.phase != Phase::Backward || (frame && frame->isOwnCode))
            addLine(site);
        m_scans.scan(result,
                     [this, site, account, op = &call.op, takesMask = call.takesMask,
                      operands = std::vector(call.operands.begin(), call.operands.end())](const Scanned& scanned) {
                         readResult({*op, operands, {}, takesMask}, site, account, scanned);
                     });
    }
}

void Probe::readResult(const OperatorCall& call, const Site& site, const Account& account, const Scanned& result)
{
    const Provenance::Flow flow = m_provenance.follow(site, call, result);
    if (account.role == StepPart::Role::Activations) {
        const bool overflows = flow.isNew && flow.cause->beginning == Beginning::Computed && !flow.cause->mayBeMeant;
        m_totals.addActivations(account.module, result.tensor.dtype, result.values,
                                overflows ? result.values.infinities : 0);
    } else if (account.role) {
        m_totals.addGradients(account.module, *account.role, result.tensor.dtype, result.values, !call.op.traits.casts);
        if (m_magnitudes.hasVanished(call, result))
            m_totals.addVanished(account.module, result.values.count);
    }
    m_magnitudes.note(result);

    if (flow.cause && !m_firstInCall && site.isCompiled && !flow.cause->mayBeMeant)
        m_firstInCall = flow.cause;
    if (flow.absorbed)
        m_symptoms.noteAbsorbed(flow.absorbed);
    const bool zeroesActivations =
        flow.isZeroed && account.role == StepPart::Role::Activations && flow.absorbed->beginning == Beginning::Computed;
    if (zeroesActivations || (flow.isZeroed && flow.absorbed->mayBeOfUpdate()))
        m_symptoms.report(Symptom::Zeros, flow.absorbed, site.moment.step);
    if (flow.absorbed && flow.absorbed->beginning == Beginning::Computed && !flow.absorbed->mayBeMeant &&
        account.role == StepPart::Role::Activations &&
        result.values.absMax() > 0.9 * limitsOf(result.tensor.dtype).largest && !flow.absorbed->isNan)
        m_symptoms.report(Symptom::Clamped, flow.absorbed, site.moment.step);
    if (flow.cause && result.tensor.count == 1 && result.tensor.requiresGrad && site.moment.phase == Phase::Forward &&
        site.place.module == Place::kOutside && (result.values.nans > 0 || !flow.cause->mayBeMeant))
        m_symptoms.noteLossTerm(flow.cause);
}

void Probe::operatorFailed(const Operator& op, Tensors operands)
{
    const auto held = lock();
    const CallStack::Frame* frame = CallStack::ofThisThread().top();
    m_lastFailure = {op.name, {}, frame ? frame->place.module : Place::kOutside};
    for (const TensorRef& operand : operands)
        m_lastFailure.dtypes.push_back(operand.dtype);
}

void Probe::functionCalled(std::string_view name, std::uint64_t thread, std::uint64_t node)
{
    const auto held = lock();
    const CallStack::Frame* frame = CallStack::ofThisThread().top();
    m_nodes.add(thread, node, node + 1, m_step,
                {frame ? frame->place.module : Place::kOutside, &interned({std::string(name)}),
                 m_interpreter.currentLine(), m_call});
}

void Probe::enterNode(bool hasGradients)
{
    CallStack& stack = CallStack::ofThisThread();
    stack.push({true, stack.lastNode(), hasGradients});
}

void Probe::beginDerivative(std::string_view name, std::uint64_t forwardThread, std::int64_t node)
{
    CallStack::Frame* frame = CallStack::ofThisThread().top();
    if (!frame || !frame->isNode)
        return;
    frame->accumulates = name.ends_with("AccumulateGrad");
    frame->isOwnCode = name.ends_with("Backward"); // the names of PyTorch's own nodes end in a number
    frame->ranCompiledCode = name == "CompiledFunctionBackward";
    if (node < 0)
        return;
    const auto held = lock();
    const std::optional<Place> place = m_nodes.find(forwardThread, static_cast<std::uint64_t>(node));
    frame->place = place ? *place : Place{Place::kOutside, &interned({std::string(name)}), {}, m_call};
}

void Probe::endDerivative()
{
    if (CallStack::Frame* frame = CallStack::ofThisThread().top())
        frame->isDifferentiated = true;
}

void Probe::giveUp(std::string_view cause)
{
    const auto held = lock();
    m_failure = m_failure.empty() ? cause : m_failure;
}

} // namespace halfwise::probe
