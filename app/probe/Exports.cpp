// The functions of the probe's main library, which app/python/halfwise/watching/library.py calls through ctypes.
// A list of tensors is a list of their addresses. None of the functions throws: a failure makes the probe give up.

#include "app/probe/PythonInterpreter.h"
#include "app/probe/TorchHost.h"
#include "core/base/JsonFields.h"
#include "core/numeric/Scan.h"
#include "core/probe/Probe.h"

namespace halfwise::probe {
namespace {

/// One probe with its surroundings. It is never destroyed, since other threads may be in the middle of an operator.
struct Attached {
    TorchHost& host;
    PythonInterpreter interpreter;
    Probe probe{host, interpreter};
    std::string answer; ///< Holds the text that was last returned to Python.
};

using Addresses = const void* const*;

std::vector<TensorRef> tensorsAt(const Attached& attached, Addresses addresses, std::size_t count)
{
    std::vector<TensorRef> tensors(count);
    std::transform(addresses, addresses + count, tensors.begin(),
                   [&](const void* address) { return attached.host.describe(address); });
    return tensors;
}

std::vector<Probe::Owned> ownedAt(const Attached& attached, Addresses addresses, const int* modules, std::size_t count)
{
    std::vector<Probe::Owned> owned;
    owned.reserve(count);
    for (std::size_t index = 0; index < count; ++index)
        owned.push_back({attached.host.describe(addresses[index]), modules[index]});
    return owned;
}

/// `addresses` has four tensors for each parameter, in the order of `Probe::Updated`.
std::vector<Probe::Updated> updatedAt(const Attached& attached, Addresses addresses, const int* modules,
                                      std::size_t count)
{
    std::vector<Probe::Updated> updated;
    updated.reserve(count);
    for (std::size_t index = 0; index < count; ++index) {
        const auto part = [&](std::size_t place) { return attached.host.describe(addresses[4 * index + place]); };
        updated.push_back({{part(0), modules[index]}, part(1), part(2), part(3)});
    }
    return updated;
}

template <class Work>
auto guarded(Attached* attached, const Work& work) noexcept -> decltype(work(attached->probe))
{
    try {
        return work(attached->probe);
    } catch (const std::exception& error) {
        attached->probe.giveUp(error.what());
        return decltype(work(attached->probe))();
    }
}

const char* answered(Attached* attached, const OrderedJson& json)
{
    return (attached->answer = dumpJson(json)).c_str();
}

} // namespace

Statistics scanInMemory(DType dtype, const void* values, std::uint64_t count)
{
    return scanValues(dtype, values, count);
}

std::unique_ptr<gpu::Kernels> makeKernelsIfBuilt([[maybe_unused]] int device,
                                                 [[maybe_unused]] std::function<void*()> stream)
{
#ifdef HALFWISE_HAS_KERNELS
    return gpu::makeCudaKernels(device, std::move(stream));
#else
    return nullptr;
#endif
}

extern "C" {

/// `libraries` is JSON, with the lists of prefixes and suffixes that `PythonInterpreter` takes.
Attached* halfwiseAttach(TorchHost* host, const char* libraries, const void* outermost)
{
    const Json lists = Json::parse(libraries);
    return new Attached{*host, {lists.at(0), lists.at(1), outermost}};
}

void halfwiseObserve(Attached* attached, bool observes)
{
    attached->host.observe(observes ? &attached->probe : nullptr);
}

void halfwiseEnterModule(int module)
{
    Probe::enterModule(module);
}

bool halfwiseLeaveModule()
{
    return Probe::leaveModule();
}

void halfwiseSetStep(Attached* attached, std::size_t step, bool isWatched)
{
    attached->probe.setStep(step, isWatched);
}

void halfwiseSetUpdating(Attached* attached, bool isUpdating)
{
    attached->probe.setUpdating(isUpdating);
}

void halfwiseAddWeights(Attached* attached, Addresses weights, const int* modules, std::size_t count, bool areBuffers)
{
    guarded(attached, [&](Probe& probe) { probe.addWeights(ownedAt(*attached, weights, modules, count), areBuffers); });
}

std::uint64_t halfwiseAddInputs(Attached* attached, int model, Addresses inputs, std::size_t count)
{
    return guarded(attached, [&](Probe& probe) { return probe.addInputs(model, tensorsAt(*attached, inputs, count)); });
}

void halfwiseAddCompiledResults(Attached* attached, int module, Addresses results, std::size_t count)
{
    guarded(attached, [&](Probe& probe) { probe.addCompiledResults(module, tensorsAt(*attached, results, count)); });
}

void halfwiseAddOutputs(Attached* attached, int model, Addresses outputs, std::size_t count, bool hasGradients)
{
    guarded(attached,
            [&](Probe& probe) { probe.addOutputs(model, tensorsAt(*attached, outputs, count), hasGradients); });
}

void halfwiseAddLoss(Attached* attached, Addresses losses, std::size_t count, const void* scale, bool counts)
{
    guarded(attached, [&](Probe& probe) {
        probe.addLoss(tensorsAt(*attached, losses, count), attached->host.describe(scale), counts);
    });
}

/// The last `shards` of the gradients are shards.
void halfwiseAddGradients(Attached* attached, Addresses gradients, const int* modules, std::size_t count,
                          std::size_t shards)
{
    guarded(attached, [&](Probe& probe) {
        const std::vector<Probe::Owned> owned = ownedAt(*attached, gradients, modules, count);
        probe.addGradients(std::span(owned).first(count - shards), std::span(owned).last(shards));
    });
}

void halfwiseRecheckGradients(Attached* attached, Addresses gradients, std::size_t count)
{
    guarded(attached, [&](Probe& probe) { probe.recheckGradients(tensorsAt(*attached, gradients, count)); });
}

void halfwiseBeforeUpdate(Attached* attached, bool isProtected)
{
    guarded(attached, [&](Probe& probe) { probe.beforeUpdate(isProtected); });
}

void halfwiseSampleWeights(Attached* attached, Addresses weights, std::size_t count)
{
    guarded(attached, [&](Probe& probe) { probe.sampleWeights(tensorsAt(*attached, weights, count)); });
}

void halfwiseCountLostUpdates(Attached* attached, Addresses tensors, const int* modules, std::size_t count)
{
    guarded(attached, [&](Probe& probe) { probe.countLostUpdates(updatedAt(*attached, tensors, modules, count)); });
}

void halfwiseCheckUpdate(Attached* attached, Addresses tensors, const int* modules, std::size_t count,
                         Addresses buffers, const int* bufferModules, std::size_t bufferCount)
{
    guarded(attached, [&](Probe& probe) {
        probe.checkUpdate(updatedAt(*attached, tensors, modules, count),
                          ownedAt(*attached, buffers, bufferModules, bufferCount));
    });
}

void halfwiseEndStep(Attached* attached, double seconds, bool counts)
{
    guarded(attached, [&](Probe& probe) { probe.endStep(seconds, counts); });
}

void halfwiseSettle(Attached* attached)
{
    guarded(attached, [](Probe& probe) { probe.settle(); });
}

bool halfwiseHasFiniteGradients(Attached* attached)
{
    return guarded(attached, [](Probe& probe) { return probe.hasFiniteGradients(); });
}

bool halfwiseHasDoubtfulOutput(Attached* attached)
{
    return guarded(attached, [](Probe& probe) { return probe.hasDoubtfulOutput(); });
}

/// Returns the next message for the watching program and sets `size` to its length, which is zero if there is none.
const void* halfwiseTakeMessage(Attached* attached, std::size_t* size)
{
    attached->answer = guarded(attached, [](Probe& probe) { return probe.takeMessage(); });
    *size = attached->answer.size();
    return attached->answer.data();
}

/// Returns JSON about a new grave fault or the probe's own failure, or null if there is neither.
const char* halfwiseTakeAlarm(Attached* attached)
{
    constexpr std::array kSymptoms{"loss", "output", "gradients", "weights", "buffer", "stall", "zeros"};
    if (const std::string failure = attached->probe.failure(); !failure.empty())
        return answered(attached, {{"failure", failure}});
    const std::optional<Symptoms::Alarm> alarm = attached->probe.takeAlarm();
    if (!alarm)
        return nullptr;
    const Fault& fault = alarm->fault;
    return answered(attached, {{"symptom", kSymptoms.at(static_cast<std::size_t>(fault.symptom))},
                               {"step", fault.symptomStep},
                               {"call", alarm->call},
                               {"is_from_other_rank", fault.beginning == Beginning::OtherRank},
                               {"is_in_backward", fault.moment.phase == Phase::Backward}});
}

bool halfwiseHasCollectives(Attached* attached)
{
    return attached->probe.hasCollectives();
}

/// Returns JSON with the operator that raised last, the dtypes of its operands, and its module.
const char* halfwiseTakeFailure(Attached* attached)
{
    const auto [op, dtypes, module] = attached->probe.takeFailure();
    return answered(attached, {{"op", op}, {"dtypes", dtypes}, {"module", module}});
}

} // extern "C"

} // namespace halfwise::probe
