// The part of Probe that Python calls: for models, losses, gradients and updates.

#include "core/probe/Probe.h"

#include "core/base/JsonFields.h"

namespace halfwise::probe {
namespace {

/// The number of values of each parameter among which lost updates are counted.
constexpr std::size_t kSampled = 1024;

const Operator kCompiledCode{"torch.compile"};

/// Returns the sum of some values, where one inf or NaN outweighs all others.
double sumOf(const Statistics& values, double finite)
{
    return values.nans > 0         ? std::numeric_limits<double>::quiet_NaN()
           : values.infinities > 0 ? Statistics::kInfinity
                                   : finite;
}

} // namespace

Site Probe::siteIn(int module, Phase phase)
{
    return {{m_step, phase}, {module, nullptr, m_interpreter.currentLine(), m_call}};
}

void Probe::setStep(std::size_t step, bool isWatched)
{
    const auto held = lock();
    m_step = step;
    m_isWatched = isWatched;
}

void Probe::addWeights(std::span<const Owned> weights, bool areBuffers)
{
    const auto held = lock();
    for (const Owned& weight : weights) {
        if (!areBuffers)
            m_owners[weight.tensor.storage] = weight.module;
        const Site site{{m_step}, {weight.module, nullptr, {}, m_call + 1}};
        m_scans.scan(weight.tensor, [this, site, areBuffers](const Scanned& scanned) {
            m_provenance.explainGiven(
                site, areBuffers && scanned.values.nans == 0 ? Beginning::Mask : Beginning::Weight, scanned);
            m_magnitudes.note(scanned);
        });
    }
}

std::uint64_t Probe::addInputs(int model, Tensors inputs)
{
    const auto held = lock();
    ++m_call;
    m_backward = Backward::NotBegun;
    m_scans.then([this] {
        m_part.summary.hasPasses = true;
        m_firstInCall.reset();
    });
    const Site site = inputs.empty() ? Site() : siteIn(model, Phase::Forward);
    for (const TensorRef& input : inputs)
        m_scans.scan(input, [this, site](const Scanned& scanned) {
            m_symptoms.noteInput(m_provenance.explainGiven(site, Beginning::Input, scanned));
        });
    return m_call;
}

void Probe::addCompiledResults(int module, Tensors results)
{
    const auto held = lock();
    Site site = siteIn(module, Phase::Forward);
    site.place.op = &kCompiledCode;
    site.isCompiled = true;
    for (const TensorRef& result : results)
        m_scans.scan(result, [this, site, counts = !CallStack::ofThisThread().isInBackward()](const Scanned& scanned) {
            m_provenance.explainCompiled(site, scanned, m_firstInCall ? m_firstInCall : m_symptoms.badInput());
            if (counts)
                m_totals.addActivations(static_cast<std::size_t>(site.place.module), scanned.tensor.dtype,
                                        scanned.values, 0);
        });
}

void Probe::addOutputs(int model, Tensors outputs, bool hasGradients)
{
    const auto held = lock();
    const Site site = siteIn(model, Phase::Forward);
    scanArrivals(outputs, site);
    for (const TensorRef& output : outputs)
        m_scans.scan(output, [this, site, hasGradients, unknown = unknownBeginning()](const Scanned& scanned) {
            const CausePointer cause = m_provenance.explain(site, unknown, scanned);
            // Masked logits are no fault, and cannot be told from an overflow without the operators.
            if (!cause || (scanned.values.nans == 0 && (cause->mayBeMeant || cause->beginning == Beginning::Unwatched)))
                return;
            if (!hasGradients)
                m_symptoms.report(Symptom::Output, cause, site.moment.step);
            else if (scanned.tensor.count == 1)
                m_symptoms.noteLossTerm(cause);
            else
                m_symptoms.noteOutput(cause);
        });
}

void Probe::addLoss(Tensors losses, const TensorRef& scale, bool counts)
{
    const auto held = lock();
    m_backward = Backward::Running;
    m_hasExchanged = false;
    const Site site = siteIn(Place::kOutside, Phase::Forward);
    m_scans.scan(scale, [this](const Scanned& scanned) {
        m_part.summary.hasScaler = true;
        m_symptoms.noteScale(m_part.summary.scale = sumOf(scanned.values, scanned.values.sum));
    });
    for (const TensorRef& loss : losses)
        m_scans.scan(loss, [this, site, counts, unknown = unknownBeginning()](const Scanned& scanned) {
            m_part.summary.hasPasses = m_part.summary.hasLoss = true;
            m_part.summary.loss += counts ? sumOf(scanned.values, scanned.values.sum) : 0;
            // A program that stops at this loss has no gradients, and a norm of 0 would say that they vanished.
            if (!std::isfinite(m_part.summary.loss) && m_part.summary.gradientSquares == 0)
                m_part.summary.gradientSquares = std::nan("");
            m_symptoms.report(Symptom::Loss, m_provenance.explain(site, unknown, scanned), site.moment.step);
        });
    m_scans.then([this, step = m_step] { m_symptoms.noteBackward(step); });
}

void Probe::addGradients(std::span<const Owned> gradients, std::span<const Owned> shards)
{
    const auto held = lock();
    m_backward = Backward::Ended;
    m_scans.then([this] {
        m_totals.dropParameterGradients();
        m_symptoms.beginGradients();
        m_part.summary.gradientSquares = m_part.summary.shardSquares = 0;
    });
    for (const Owned& gradient : gradients)
        addGradient(gradient, &StepPart::Summary::gradientSquares);
    for (const Owned& shard : shards)
        addGradient(shard, &StepPart::Summary::shardSquares);
}

void Probe::addGradient(const Owned& gradient, double StepPart::Summary::*squares)
{
    const Site site{{m_step, Phase::Backward}, {gradient.module, nullptr, {}, m_call}};
    const Beginning unknown = m_exchanged.contains(gradient.tensor.storage) || (m_hasExchanged && m_isWatched)
                                  ? Beginning::OtherRank
                                  : unknownBeginning();
    m_scans.scan(gradient.tensor, [this, site, unknown, squares, isWatched = m_isWatched](const Scanned& scanned) {
        m_part.summary.*squares += sumOf(scanned.values, scanned.values.squares);
        m_symptoms.noteGradient(m_provenance.explain(site, unknown, scanned), scanned.tensor.storage);
        if (isWatched)
            m_totals.addGradients(static_cast<std::size_t>(std::max(site.place.module, 0)),
                                  StepPart::Role::ParameterGradients, scanned.tensor.dtype, scanned.values, true);
    });
}

void Probe::recheckGradients(Tensors gradients)
{
    const auto held = lock();
    for (const TensorRef& gradient : gradients)
        m_scans.scan(gradient, [this](const Scanned& scanned) {
            if (scanned.values.allFinite())
                m_provenance.markFinite(scanned);
        });
}

void Probe::beforeUpdate(bool isProtected)
{
    const auto held = lock();
    m_scans.settle();
    m_part.summary.hasFiniteGradients = m_symptoms.hasFiniteGradients();
    m_part.summary.skipped = isProtected && !m_symptoms.hasFiniteGradients();
    m_symptoms.beforeUpdate(m_step, isProtected, m_part.summary.hasScaler);
}

void Probe::sampleWeights(Tensors weights)
{
    const auto held = lock();
    m_sample = m_host.sample(weights, kSampled);
}

void Probe::countLostUpdates(std::span<const Updated> parameters)
{
    std::vector<TensorRef> weights;
    std::vector<TensorRef> directions;
    std::vector<TensorRef> squares;
    for (const Updated& parameter : parameters) {
        weights.push_back(parameter.weight.tensor);
        directions.push_back(parameter.average.count > 0 ? parameter.average : parameter.gradient);
        if (parameter.squares.count > 0)
            squares.push_back(parameter.squares);
    }
    const auto held = lock();
    m_scans.then([this, all = std::vector(parameters.begin(), parameters.end()),
                  readBefore = std::exchange(m_sample, {}), readAfter = m_host.sample(weights, kSampled),
                  readDirections = m_host.sample(directions, kSampled),
                  readSquares = m_host.sample(squares, kSampled)] {
        const std::vector<float> before = readBefore();
        const std::vector<float> after = readAfter();
        const std::vector<float> direction = readDirections();
        std::vector<float> divisors = readSquares();
        if (before.size() != after.size() || direction.size() != after.size())
            return;
        std::ranges::transform(divisors, divisors.begin(), [](float square) { return std::sqrt(square); });
        std::size_t start = 0;
        for (const Updated& parameter : all) {
            const std::size_t count = std::min<std::size_t>(parameter.weight.tensor.count, kSampled);
            const float* divisor = divisors.size() == after.size() ? divisors.data() + start : nullptr;
            m_part.updates.push_back({static_cast<std::uint32_t>(std::max(parameter.weight.module, 0)),
                                      parameter.weight.tensor.dtype,
                                      countUpdates({DType::Fp32, before.data() + start, after.data() + start, divisor,
                                                    DType::Fp32, direction.data() + start, Statistics::kInfinity},
                                                   count)});
            start += count;
        }
    });
}

void Probe::checkUpdate(std::span<const Updated> parameters, std::span<const Owned> buffers)
{
    const auto held = lock();
    Site site = siteIn(Place::kOutside, Phase::Optimizer);
    for (const Updated& parameter : parameters) {
        site.place.module = parameter.weight.module;
        m_scans.scan(parameter.weight.tensor, [this, site, gradient = parameter.gradient](const Scanned& scanned) {
            m_magnitudes.note(scanned);
            const CausePointer cause = m_provenance.explain(site, Beginning::Computed, scanned, {&gradient, 1});
            if (cause && cause->beginning != Beginning::Weight &&
                !cause->mayBeMeant) // a frozen mask may be a parameter
                m_symptoms.report(Symptom::Weights, cause, site.moment.step, site.place.module);
        });
    }
    for (const Updated& parameter : parameters) {
        site.place.module = parameter.weight.module;
        if (parameter.squares.dtype == DType::Fp16)
            m_scans.scan(parameter.squares, [this, site](const Scanned& scanned) {
                m_symptoms.report(Symptom::Stall, m_provenance.explain(site, Beginning::Computed, scanned),
                                  site.moment.step, site.place.module);
            });
    }
    for (const Owned& buffer : buffers) {
        const Site place{{m_step}, {buffer.module, nullptr, {}, m_call}};
        m_scans.scan(buffer.tensor, [this, place](const Scanned& scanned) {
            const CausePointer cause = m_provenance.explain(place, Beginning::Computed, scanned);
            if (cause && cause->beginning == Beginning::Computed && !cause->mayBeMeant &&
                cause->site.moment.step == place.moment.step)
                m_symptoms.report(Symptom::Buffer, cause, place.moment.step);
        });
    }
}

void Probe::endStep(double seconds, bool counts)
{
    const auto held = lock();
    m_nodes.forgetOld(m_step);
    m_exchanged.clear();
    m_backward = Backward::NotBegun;
    m_scans.then([this, step = m_step, seconds, counts] {
        if (m_part.summary.hasPasses)
            m_symptoms.endStep(step);
        m_provenance.endStep();
        m_magnitudes.forgetAllBut(m_owners);
        sendFaults();
        m_part.summary.step = step;
        m_part.summary.seconds = seconds;
        m_part.measures = m_totals.take();
        if (const StepPart part = std::exchange(m_part, {}); counts)
            m_messages.push_back(part.bytes());
    });
}

void Probe::settle()
{
    const auto held = lock();
    m_scans.settle();
}

void Probe::sendFaults()
{
    for (const Fault& fault : m_symptoms.takeFaults())
        m_messages.push_back(dumpJson({{"type", "fault"}, {"fault", fault}}));
}

bool Probe::hasFiniteGradients()
{
    const auto held = lock();
    m_scans.settle();
    return m_symptoms.hasFiniteGradients();
}

bool Probe::hasDoubtfulOutput()
{
    const auto held = lock();
    m_scans.settle();
    return m_symptoms.hasNotedOutput();
}

std::optional<Symptoms::Alarm> Probe::takeAlarm()
{
    const auto held = lock();
    return m_symptoms.takeAlarm();
}

std::string Probe::takeMessage()
{
    const auto held = lock();
    sendFaults();
    if (m_messages.empty())
        return {};
    std::string message = std::move(m_messages.front());
    m_messages.pop_front();
    return message;
}

Probe::Failure Probe::takeFailure()
{
    const auto held = lock();
    return std::exchange(m_lastFailure, {});
}

std::string Probe::failure()
{
    const auto held = lock();
    return m_failure;
}

} // namespace halfwise::probe
