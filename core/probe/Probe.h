#pragma once

#include "core/probe/CallStack.h"
#include "core/probe/Interpreter.h"
#include "core/probe/Magnitudes.h"
#include "core/probe/ScanQueue.h"
#include "core/probe/StepTotals.h"
#include "core/probe/Symptoms.h"

#include <atomic>
#include <mutex>
#include <unordered_set>

namespace halfwise::probe {

/// Measures one process of a watched program. PyTorch reports each operator to it, and Halfwise's Python the module
/// calls, the loss, the gradients and the weights. Any thread may call it, and it never changes a tensor.
class Probe : public Observer
{
public:
    /// A weight or its gradient, with the index of the module that owns it.
    struct Owned {
        TensorRef tensor;
        int module = Place::kOutside;
    };

    /// The tensors of one parameter in an update. One that the optimiser lacks has no values.
    struct Updated {
        Owned weight;
        TensorRef gradient;
        TensorRef average; ///< The mean of the gradients, or their momentum.
        TensorRef squares; ///< The mean of the squared gradients.
    };

    /// An operator that has raised, with the dtypes of its floating operands.
    struct Failure {
        std::string op;
        std::vector<DType> dtypes;
        int module = Place::kOutside;
    };

    Probe(Host& host, Interpreter& interpreter) : m_host(host), m_interpreter(interpreter) {}

    const Operator& operatorNamed(std::string_view name, std::string_view overload) override;
    void operatorRan(const OperatorCall& call) override;
    void operatorFailed(const Operator& op, Tensors operands) override;
    void functionCalled(std::string_view name, std::uint64_t thread, std::uint64_t node) override;
    void enterCompiledCode() override { CallStack::ofThisThread().enterCompiledCode(); }
    void leaveCompiledCode() override { CallStack::ofThisThread().leaveCompiledCode(); }
    void enterNode(bool hasGradients) override;
    void beginDerivative(std::string_view name, std::uint64_t forwardThread, std::int64_t node) override;
    void endDerivative() override;
    void leaveNode() override { CallStack::ofThisThread().pop(); }
    void giveUp(std::string_view cause) override;

    static void enterModule(int module) { CallStack::ofThisThread().push({.place = {module}}); }
    /// Returns true if the module has run compiled code, so that its results need `addCompiledResults`.
    static bool leaveModule() { return CallStack::ofThisThread().pop().ranCompiledCode; }

    /// Sets the step that all further calls belong to. `isWatched` is false if its operators are not reported.
    void setStep(std::size_t step, bool isWatched);
    /// Says whether an optimiser is running.
    void setUpdating(bool isUpdating) { m_isUpdating = isUpdating; }

    /// Scans the parameters or the buffers of a model that the probe has not seen before.
    void addWeights(std::span<const Owned> weights, bool areBuffers);
    /// Begins a call of a model. Returns the call's number.
    std::uint64_t addInputs(int model, Tensors inputs);
    void addCompiledResults(int module, Tensors results);
    void addOutputs(int model, Tensors outputs, bool hasGradients);
    /// Begins a backward pass. `scale` has no values without a loss scaler. Unless `counts`, the pass repeats an
    /// earlier one of the step, and adds nothing to the step's loss.
    void addLoss(Tensors losses, const TensorRef& scale, bool counts);
    /// Ends a backward pass. Of each of the `shards`, this rank has only a part.
    void addGradients(std::span<const Owned> gradients, std::span<const Owned> shards);
    /// Forgets the causes of those gradients that the program has made finite, with operators that were not watched.
    void recheckGradients(Tensors gradients);
    /// Waits for the GPU, and judges the step so far. `isProtected` is true if the update is skipped unless the
    /// gradients are finite.
    void beforeUpdate(bool isProtected);
    /// Keeps some values of half-precision weights, from which `countLostUpdates` sees what an update changes.
    void sampleWeights(Tensors weights);
    void countLostUpdates(std::span<const Updated> parameters);
    /// Checks the weights and the optimiser's state after an update, and then the buffers.
    void checkUpdate(std::span<const Updated> parameters, std::span<const Owned> buffers);
    /// Sends the step's faults as soon as all its scans have come and, if it `counts` as a step, its measurements.
    void endStep(double seconds, bool counts);
    /// Waits for the GPU.
    void settle();

    bool hasFiniteGradients();
    /// Waits for the GPU. Returns true if an output holds inf or NaN that is a fault unless a backward pass follows.
    bool hasDoubtfulOutput();
    /// Returns true if a model's own code has exchanged values with other ranks.
    bool hasCollectives() const { return m_hasCollectives; }
    /// Returns the first grave fault since the last call of this function.
    std::optional<Symptoms::Alarm> takeAlarm();
    /// Returns the next message for the watching program: JSON, the bytes of a `StepPart`, or nothing.
    std::string takeMessage();
    /// Returns the operator that has raised since the last call of this function, if any has.
    Failure takeFailure();
    /// Returns why the probe has given up, or an empty text.
    std::string failure();

private:
    /// Where an operator's results count.
    struct Account {
        std::optional<StepPart::Role> role;
        std::size_t module = 0;
    };

    std::unique_lock<std::mutex> lock();
    Site siteIn(int module, Phase phase);
    Beginning unknownBeginning() const { return m_isWatched ? Beginning::Unseen : Beginning::Unwatched; }
    /// Returns where the running thread calls an operator, without the lines.
    std::pair<Site, Account> locate(const OperatorCall& call);
    void addLine(Site& site);
    void scanResults(const OperatorCall& call, Site site, const Account& account);
    void readResult(const OperatorCall& call, const Site& site, const Account& account, const Scanned& result);
    /// Scans the tensors that a collective has filled, which it does after its call has returned.
    void scanArrivals(Tensors tensors, const Site& site);
    void addGradient(const Owned& gradient, double StepPart::Summary::*squares);
    void sendFaults();

    Host& m_host;
    Interpreter& m_interpreter;
    std::mutex m_mutex;
    std::atomic<bool> m_isUpdating = false;
    std::atomic<bool> m_hasCollectives = false;

    // The state at the time of the program's calls.
    std::size_t m_step = 0;
    bool m_isWatched = true;
    std::uint64_t m_call = 0;
    enum class Backward { NotBegun, Running, Ended } m_backward = Backward::NotBegun; ///< Since the latest call.
    bool m_hasExchanged = false; ///< True if the latest backward pass has had a collective.
    NodePlaces m_nodes;
    std::unordered_map<const void*, int> m_owners;    ///< The modules of the weights, by their storages.
    std::unordered_map<const void*, Pin> m_exchanged; ///< The storages that collectives have had in this step.
    std::function<std::vector<float>()> m_sample;
    Failure m_lastFailure;
    std::string m_failure;

    // The state at the time of the scans' results, which on a GPU is up to a step behind.
    ScanQueue m_scans{m_host};
    Provenance m_provenance{m_host};
    Symptoms m_symptoms{m_provenance};
    CausePointer m_firstInCall; ///< The first cause in the latest call of a model, which fused kernels may carry on.
    Magnitudes m_magnitudes;
    StepTotals m_totals;
    StepPart m_part;
    std::deque<std::string> m_messages;
};

} // namespace halfwise::probe
