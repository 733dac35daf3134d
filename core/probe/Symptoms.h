#pragma once

#include "core/probe/Provenance.h"

namespace halfwise::probe {

/// Decides, within one rank, which inf and NaN values do harm. After a grave fault it reports no other until the
/// program has made a healthy step, since those would be its consequences.
class Symptoms
{
public:
    /// A grave fault, with the number of the model's call that it belongs to.
    struct Alarm {
        Fault fault;
        std::uint64_t call;
    };

    explicit Symptoms(const Provenance& provenance) : m_provenance(provenance) {}

    /// Reports a symptom now. A null cause is none. `owner` is the module to name if the cause lies in no module.
    void report(Symptom symptom, const CausePointer& cause, std::size_t step, int owner = Place::kOutside);

    void noteInput(const CausePointer& cause);
    /// Returns the cause of the first inf or NaN in this step's inputs, or null.
    const CausePointer& badInput() const { return m_input; }
    /// Notes an output of a call with gradients on. It does harm only if no backward pass follows.
    void noteOutput(const CausePointer& cause);
    /// Notes a single value with a gradient, which is probably a loss that the program may never differentiate.
    void noteLossTerm(const CausePointer& cause);
    /// Notes that an operator has made finite values of a cause's, as `nan_to_num` does.
    void noteAbsorbed(const CausePointer& cause);
    void noteBackward(std::size_t step);
    void noteScale(double scale) { m_scale = scale; }
    void beginGradients();
    void noteGradient(const CausePointer& cause, const void* storage);
    bool hasNotedOutput() const { return m_output || m_lossTerm; }
    bool hasFiniteGradients() const { return !m_gradients; }

    /// Judges the gradients. `isProtected` is true if the update is skipped unless they are finite.
    void beforeUpdate(std::size_t step, bool isProtected, bool hasScaler);
    void endStep(std::size_t step);

    std::vector<Fault> takeFaults() { return std::exchange(m_faults, {}); }
    std::optional<Alarm> takeAlarm() { return std::exchange(m_alarm, {}); }

private:
    void add(Symptom symptom, const Cause& found, std::size_t step, int owner, bool isGrave);

    const Provenance& m_provenance;
    std::vector<Fault> m_faults;
    std::optional<Alarm> m_alarm;
    double m_scale = 1;
    bool m_hasBrokenDown = false;

    // Of the present step.
    CausePointer m_input;
    CausePointer m_output;
    CausePointer m_lossTerm;
    CausePointer m_gradients;
    std::vector<const void*> m_gradientStorages;
    std::vector<Symptom> m_reported;
    bool m_isHealthy = true;
};

} // namespace halfwise::probe
