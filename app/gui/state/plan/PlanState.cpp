#include "app/gui/state/plan/PlanState.h"

#include "app/gui/state/QtText.h"
#include "app/gui/state/plan/PlanMoves.h"
#include "core/checkpoint/encoded/Encoded.h"
#include "core/plan/tree/Blocks.h"
#include "core/search/FormatChoice.h"

#include <bit>

namespace halfwise {
namespace {

std::optional<DType> onlyDTypeIn(std::bitset<kPlanDTypes.size()> lanes)
{
    return lanes.count() == 1 ? std::optional(kPlanDTypes.at(std::countr_zero(lanes.to_ulong()))) : std::nullopt;
}

std::string nameOrEmpty(std::optional<DType> dtype)
{
    return dtype ? std::string(dtypeName(*dtype)) : std::string();
}

std::string onlyShareIn(const Totals& totals)
{
    const std::vector<Totals::Share> shares = totals.shares();
    return shares.size() == 1 ? shares[0].first : std::string();
}

std::vector<LowBitFormat> widestFirst(const std::set<LowBitFormat>& formats)
{
    std::vector<LowBitFormat> sorted(formats.begin(), formats.end());
    std::ranges::stable_sort(sorted, std::greater(), &LowBitFormat::bitsPerValue);
    return sorted;
}

class UndoStep : public QUndoCommand
{
public:
    UndoStep(const QString& description, std::function<void()> redo, std::function<void()> undo)
        : QUndoCommand(description), m_redo(std::move(redo)), m_undo(std::move(undo))
    {
    }

    void undo() override { m_undo(); }
    void redo() override { m_redo(); }

private:
    std::function<void()> m_redo;
    std::function<void()> m_undo;
};

} // namespace

void PlanState::reset(const Plan& plan, Resolution resolution)
{
    const Resolution stored = resolve({}, tree());
    m_storedLanes = lanesOfSubtrees(stored, false);
    m_storedTotals = halfwise::hasEncodings(tree().checkpoint()) ? sumPerModule(tree(), stored) : std::vector<Totals>();
    set(plan, std::move(resolution));
    m_undoStack.clear();
    emit wasReset();
}

void PlanState::completeCalibration(const Calibration& found)
{
    if (m_plan.calibration == Calibration{found.options})
        m_plan.calibration = found;
}

void PlanState::set(const Plan& plan, Resolution resolution)
{
    m_plan = plan;
    m_resolution = std::move(resolution);
    m_totals = sumPerModule(tree(), m_resolution);
    m_formats = {tree(), m_plan, m_resolution};
    m_pinned = Pinned::by(m_plan.pins, tree());
    // With no graph a module is only its tensors, and has no code whose dtype could differ from theirs.
    m_plannedLanes = lanesOfSubtrees(m_resolution, !m_modelState.isBareCheckpoint());
    m_uniformAutocast.resize(tree().modules().size());
    for (std::size_t module = 0; module < m_uniformAutocast.size(); ++module)
        m_uniformAutocast[module] = m_resolution.autocastOf(module).has_value();
    for (std::size_t module = m_uniformAutocast.size(); module-- > 1;) {
        if (auto& parent = m_uniformAutocast[tree().modules()[module].parent]; parent != m_uniformAutocast[module])
            parent.reset();
    }
}

std::vector<PlanState::LaneSet> PlanState::lanesOfSubtrees(const Resolution& resolution, bool withCode) const
{
    std::vector<LaneSet> lanes(resolution.modules.size());
    for (std::size_t tensor = 0; tensor < resolution.tensors.size(); ++tensor) {
        if (tree().isConvertible(tensor))
            lanes[tree().ownerOf(tensor)].set(planDTypeIndex(resolution.tensors[tensor]));
    }
    for (std::size_t module = lanes.size(); module-- > 0;) {
        if (withCode)
            lanes[module].set(planDTypeIndex(resolution.modules[module]));
        lanes[tree().modules()[module].parent] |= lanes[module];
    }
    return lanes;
}

std::optional<DType> PlanState::uniformDType(std::size_t module) const
{
    return onlyDTypeIn(m_plannedLanes[module]);
}

std::string PlanState::plannedAs(Item item) const
{
    if (item.kind == Item::Kind::Tensor)
        return tree().isConvertible(item.index) ? m_resolution.precisionOfTensor(tree(), item.index).name()
                                                : storedAs(item);
    if (m_totals[item.index].quantisedBytes.empty())
        return nameOrEmpty(uniformDType(item.index));
    const Precision own = m_resolution.precisionOf(tree(), item.index);
    return own.format() ? own.name() : onlyShareIn(m_totals[item.index]);
}

std::string PlanState::storedAs(Item item) const
{
    if (item.kind == Item::Kind::Tensor)
        return std::string(tree().tensors()[item.index].storedAs());
    return hasEncodings() && !m_storedTotals[item.index].quantisedBytes.empty()
               ? onlyShareIn(m_storedTotals[item.index])
               : nameOrEmpty(onlyDTypeIn(m_storedLanes[item.index]));
}

std::uint64_t PlanState::bytesOf(Item item) const
{
    if (item.kind != Item::Kind::Tensor)
        return m_totals[item.index].allBytes();
    Totals own;
    own.add(tree(), m_resolution, tree().identityOf(item.index));
    return own.allBytes();
}

bool PlanState::holds(std::size_t module, DType dtype) const
{
    return m_plannedLanes[module].test(planDTypeIndex(dtype));
}

std::vector<LowBitFormat> PlanState::formatLanes() const
{
    std::set<LowBitFormat> formats = m_formats.in(ModuleTree::kRoot);
    formats.insert(m_addedLanes.begin(), m_addedLanes.end());
    return widestFirst(formats);
}

std::vector<LowBitFormat> PlanState::formatsToOffer() const
{
    std::set<LowBitFormat> formats = m_addedLanes;
    for (const LowBitFormat& format : formatsToShow(tree(), m_plan))
        formats.insert(format);
    return widestFirst(formats);
}

void PlanState::addLane(LowBitFormat format)
{
    m_addedLanes.insert(format);
    emit lanesChanged();
}

void PlanState::removeLane(LowBitFormat format)
{
    m_addedLanes.erase(format);
    emit lanesChanged();
}

bool PlanState::isMovable(Item item) const
{
    return item.kind == Item::Kind::Tensor ? tree().isConvertible(item.index) : m_plannedLanes[item.index].any();
}

std::string PlanState::matchOf(Item item) const
{
    if (item.kind == Item::Kind::OwnCode)
        return "own:" + literalMatch(tree().modules()[item.index].path);
    return Item{item.kind, item.index} == Item() ? "*" : literalMatch(m_modelState.nameOf(item));
}

QString PlanState::nameOf(const std::vector<Item>& items) const
{
    return items.size() == 1 ? qt(m_modelState.nameOf(items[0])).replace('&', "&&") : tr("%1 items").arg(items.size());
}

PlanState::Edit PlanState::prepareMove(const std::vector<Item>& items, Precision precision) const
{
    Edit edit = editToMove(tree(), *this, items, precision);
    edit.description = tr("move %1 to %2").arg(nameOf(items), qt(precision.name()));
    return edit;
}

PlanState::Edit PlanState::prepareAutocast(const std::vector<Item>& items, bool isOn) const
{
    std::vector<std::size_t> subtrees;
    std::vector<std::string> matches;
    for (const Item item : items) {
        if (item.kind == Item::Kind::Module)
            subtrees.push_back(item.index);
        else if (item.kind == Item::Kind::OwnCode)
            matches.push_back(matchOf(item));
    }
    for (std::string& match : fewMatches(tree(), subtrees, {}))
        matches.push_back(std::move(match));

    // An earlier match stays as it was written, unless the items cover it, or a part of it returns to autocast.
    const std::vector<bool> moved = modulesMatching(matches, tree());
    Plan plan = m_plan;
    plan.noAutocast.clear();
    for (const std::string& match : m_plan.noAutocast) {
        const std::vector<bool> reached = modulesMatching({match}, tree());
        std::vector<bool> rest(reached.size());
        std::transform(reached.begin(), reached.end(), moved.begin(), rest.begin(), std::greater());
        const bool isCovered = std::find(rest.begin(), rest.end(), true) == rest.end();
        plan.leaveAutocast(rest == reached || (!isOn && !isCovered) ? std::vector{match}
                                                                    : matchesOfModules(rest, tree()));
    }
    if (!isOn)
        plan.leaveAutocast(matches);
    Resolution resolution = resolve(plan, tree());
    return {std::move(plan), std::move(resolution),
            (isOn ? tr("put %1 under autocast") : tr("take %1 out of autocast")).arg(nameOf(items))};
}

void PlanState::toggleAutocast(const std::vector<Item>& items)
{
    const auto isOut = [&](Item item) {
        return item.kind == Item::Kind::Module
                   ? uniformAutocast(item.index) == false
                   : item.kind == Item::Kind::Tensor || !m_resolution.autocastOf(item.index);
    };
    move(prepareAutocast(items, std::ranges::all_of(items, isOut)));
}

Plan PlanState::withoutUnmatchedInputs(Plan edited) const
{
    // A plan with a saved resolution keeps its input: rules, since the saved dtypes stand in for them.
    if (!m_modelState.canRun() && edited.saved.ruleCount == 0)
        std::erase_if(edited.rules, [](const Rule& rule) { return rule.match.starts_with("input:"); });
    return edited;
}

bool PlanState::isAlike(const Resolution& one, const Resolution& other)
{
    return one.modules == other.modules && one.tensors == other.tensors && one.formats == other.formats &&
           one.withoutAutocast == other.withoutAutocast;
}

void PlanState::move(Edit prepared)
{
    if (isAlike(prepared.resolution, m_resolution))
        return;
    for (const LowBitFormat& format : m_formats.in(ModuleTree::kRoot)) { // a lane that a drag empties must not vanish
        const auto hasIt = [&](const auto& entry) { return entry.second.format == format; };
        if (std::ranges::none_of(prepared.resolution.formats, hasIt))
            m_addedLanes.insert(format);
    }
    push(std::move(prepared));
}

void PlanState::move(const std::vector<Item>& items, Precision precision)
{
    try {
        move(prepareMove(items, precision));
    } catch (const Error& error) {
        emit refused(qt(error.what()));
    }
}

void PlanState::replace(const Plan& plan, const QString& description)
{
    push({plan, resolve(plan, tree()), description});
}

void PlanState::append(const Fix& fix, const QString& description)
{
    replace(withFix(m_plan, fix), description);
}

void PlanState::push(Edit edit)
{
    // Only the first redo has a resolution at hand. Keeping one for each step would take too much memory.
    pushUndoStep(
        edit.description,
        [this, after = std::move(edit.plan), first = std::optional(std::move(edit.resolution))]() mutable {
            set(after, first ? *std::exchange(first, std::nullopt) : resolve(after, tree()));
            emit changed();
        },
        [this, before = m_plan] {
            set(before, resolve(before, tree()));
            emit changed();
        });
}

void PlanState::pushUndoStep(const QString& description, std::function<void()> redo, std::function<void()> undo)
{
    m_undoStack.push(new UndoStep(description, std::move(redo), std::move(undo)));
}

void PlanState::togglePins(const std::vector<Item>& items)
{
    std::vector<std::string> matches;
    bool unpins = true;
    for (const Item item : items) {
        if (isMovable(item)) {
            matches.push_back(matchOf(item));
            unpins = unpins && isPinned(item);
        }
    }
    if (matches.empty())
        return;
    Plan plan = m_plan;
    if (unpins) {
        Pinned left = m_pinned;
        left.release(matches, tree());
        std::erase_if(plan.pins, [](const std::string& pin) { return !pin.starts_with("input:"); });
        matches = left.matches(tree());
    }
    for (const std::string& match : matches)
        plan.pin(match);
    replace(plan, unpins ? tr("unpin") : tr("pin"));
}

} // namespace halfwise
