#pragma once

#include "app/gui/Document.h"
#include "app/gui/JobRunner.h"
#include "core/checkpoint/WeightProfile.h"

namespace halfwise {

class Banner;

/// Values of one kind, and the tensors that hold them.
struct WeightTally {
    std::uint64_t values = 0;
    std::vector<Item> tensors;

    void add(std::size_t tensor, std::uint64_t count);
    /// Such as "3 values in fc.weight".
    QString describe(const Document& document) const;
};

/// What the plan does to the weights that are scanned so far, with ties counted once.
struct WeightRisks {
    WeightTally overflows;
    WeightTally flushed;
    WeightTally nonFinite;  ///< as stored
    WeightTally beyondHalf; ///< what fp16 would make infinite
    bool changesAny = false;
};

/// The values of the document's tensors, as a background scan finds them.
class WeightScan : public QObject
{
    Q_OBJECT

public:
    explicit WeightScan(Document& document, QObject* parent = nullptr);

    /// Does nothing if these weights are being scanned, have been, or are not at hand.
    void start();
    bool isFinished() const { return m_state == State::Finished; }
    double fraction() const { return m_fraction; }
    /// Why the scan has stopped short, if it has.
    const QString& failure() const { return m_failure; }

    /// Null until the scan gets there, and for a tensor of none of a plan's dtypes.
    const WeightProfile* of(std::size_t tensor) const;
    /// Of all that is scanned beneath the item, with ties counted once.
    WeightProfile beneath(Item item) const;
    WeightRisks risks() const;
    /// The tensors that the current plan destroys. Null until `changed` says that they are known: asking starts that.
    const std::vector<Finding>* damage();
    /// Names them, with a button that keeps them as stored. There must be some.
    void showDamage(Banner& banner);

signals:
    void changed();

private:
    enum class State { Idle, Running, Finished };
    using Found = std::vector<std::pair<std::size_t, WeightProfile>>;

    void reset();
    void take(const Found& found);

    Document& m_document;
    State m_state = State::Idle;
    double m_fraction = 0;
    QString m_failure;
    std::vector<std::optional<WeightProfile>> m_profiles;
    std::vector<DType> m_judged; ///< the dtypes that `m_damage` is for
    std::optional<std::vector<Finding>> m_damage;
    JobRunner m_damageJobs;
    JobRunner m_jobs{15}; // the engine comes first
};

} // namespace halfwise
