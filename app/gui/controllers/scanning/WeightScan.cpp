#include "app/gui/controllers/scanning/WeightScan.h"

#include "app/gui/state/QtText.h"
#include "core/analysis/WeightFindings.h"
#include "core/base/Text.h"
#include "core/checkpoint/encoded/Encoded.h"

#include <QElapsedTimer>

#include <set>

namespace halfwise {

void WeightTally::add(std::size_t tensor, std::uint64_t count)
{
    values += count;
    if (count > 0)
        tensors.push_back({Item::Kind::Tensor, tensor});
}

QString WeightTally::describe(const ModelState& modelState) const
{
    return WeightScan::tr("%1 in %2")
        .arg(
            qt(formatCount(values, "value", "values")),
            qt(tensors.size() == 1 ? modelState.nameOf(tensors[0]) : formatCount(tensors.size(), "tensor", "tensors")));
}

WeightScan::WeightScan(const ModelState& modelState, const PlanState& plan, QObject* parent)
    : QObject(parent), m_modelState(modelState), m_plan(plan)
{
    connect(&modelState, &ModelState::aboutToOpen, this, &WeightScan::reset);
}

void WeightScan::reset()
{
    m_jobs.cancel();
    m_state = State::Idle;
    m_fraction = 0;
    m_failure.clear();
    m_profiles.clear();
    m_damageJobs.cancel();
    m_damageDTypes.clear();
    m_damage.reset();
}

void WeightScan::stop()
{
    m_jobs.cancel();
    if (!isSeekingDamage())
        return;
    m_damageJobs.cancel();
    m_damageJobs.onCancel([this] { emit changed(); });
    if (isFinished())
        m_state = State::Stopped;
}

void WeightScan::resume()
{
    if (isStopped())
        m_state = State::Idle;
    if (!m_damage)
        m_damageDTypes.clear();
    start();
    emit changed();
}

void WeightScan::start()
{
    if (m_state != State::Idle || !m_modelState.tree() || m_modelState.isRecord() ||
        !m_modelState.model().hasWeightsHere())
        return;
    m_state = State::Running;
    m_profiles.resize(m_modelState.tree()->tensors().size());
    m_jobs.start({}, [this, tree = m_modelState.tree(), generation = m_modelState.generation()](const Progress& job) {
        Found found;
        QElapsedTimer sinceUpdate;
        sinceUpdate.start();
        const auto update = [&](double fraction, const std::string& /*stage*/) {
            constexpr int kUpdateMilliseconds = 200;
            if (!sinceUpdate.hasExpired(kUpdateMilliseconds))
                return;
            sinceUpdate.restart();
            QMetaObject::invokeMethod(this, [=, this, batch = std::exchange(found, {})] {
                if (generation != m_modelState.generation())
                    return;
                m_fraction = fraction;
                take(batch);
            });
        };
        QString failure;
        try {
            profileWeights(
                tree->checkpoint(), {update, job.stop},
                [&](std::size_t tensor, const WeightProfile& profile) { found.emplace_back(tensor, profile); });
        } catch (const std::exception& error) {
            failure = QString::fromUtf8(error.what());
        }
        return [=, this, batch = std::move(found), wasStopped = !failure.isEmpty() && job.stop.stop_requested()] {
            if (generation != m_modelState.generation())
                return;
            m_state = wasStopped ? State::Stopped : State::Finished;
            m_failure = wasStopped ? QString() : failure;
            take(batch);
        };
    });
}

void WeightScan::take(const Found& found)
{
    for (const auto& [tensor, profile] : found)
        m_profiles[tensor] = profile;
    emit changed();
}

const WeightProfile* WeightScan::of(std::size_t tensor) const
{
    return tensor < m_profiles.size() && m_profiles[tensor] ? &*m_profiles[tensor] : nullptr;
}

WeightRisks WeightScan::risks() const
{
    const ModuleTree& tree = *m_modelState.tree();
    WeightRisks found;
    for (std::size_t tensor = 0; tensor < tree.tensors().size(); ++tensor) {
        if (isUndecodable(tree.tensors()[tensor]))
            found.undecodable.add(tensor, tree.countOf(tensor));
        const WeightProfile* profile = of(tensor);
        if (!profile || tree.identityOf(tensor) != tensor)
            continue;
        const DType dtype = m_plan.resolution().tensors[tensor];
        found.changesAny = found.changesAny || dtype != tree.tensors()[tensor].data.dtype;
        found.overflows.add(tensor, profile->in(dtype).overflow);
        found.flushed.add(tensor, profile->in(dtype).flushed);
        found.nonFinite.add(tensor, profile->count - profile->finite());
        found.beyondHalf.add(tensor, tree.isConvertible(tensor) ? profile->in(DType::Fp16).overflow : 0);
    }
    return found;
}

const std::vector<Finding>* WeightScan::damage()
{
    const Resolution& resolution = m_plan.resolution();
    if (m_state != State::Idle && m_damageDTypes != resolution.tensors) {
        m_damageDTypes = resolution.tensors;
        m_damage.reset();
        m_damageJobs.start({}, [this, resolution, tree = m_modelState.tree(),
                                generation = m_modelState.generation()](const Progress& progress) {
            return [=, this, found = weightFindings(*tree, resolution, progress)] {
                if (generation != m_modelState.generation() || m_damageDTypes != resolution.tensors)
                    return;
                m_damage = found;
                emit changed();
            };
        });
    }
    static const std::vector<Finding> none;
    return resolution.tensors.empty() ? &none : m_damage ? &*m_damage : nullptr;
}

WeightProfile WeightScan::ofSubtree(Item item) const
{
    const ModuleTree& tree = *m_modelState.tree();
    WeightProfile sum;
    std::set<std::size_t> ties;
    const auto add = [&](std::size_t tensor) {
        if (of(tensor) && (!tree.isTied(tensor) || ties.insert(tree.identityOf(tensor)).second))
            sum.merge(*of(tensor));
    };
    if (item.kind == Item::Kind::Tensor) {
        add(item.index);
        return sum;
    }
    for (std::vector<std::size_t> waiting{item.index}; !waiting.empty();) {
        const Module& module = tree.modules()[waiting.back()];
        waiting.pop_back();
        std::for_each(module.tensors.begin(), module.tensors.end(), add);
        if (item.kind == Item::Kind::Module)
            waiting.insert(waiting.end(), module.children.begin(), module.children.end());
    }
    return sum;
}

} // namespace halfwise
