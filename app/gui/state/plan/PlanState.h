#pragma once

#include "app/gui/state/ModelState.h"
#include "app/gui/state/plan/SubtreeFormats.h"
#include "core/plan/Totals.h"
#include "core/plan/edits/Edit.h"
#include "core/plan/edits/Pins.h"

#include <QUndoStack>

#include <bitset>

namespace halfwise {

/// The current plan, the precisions and sizes that it gives the open model, and the undo history of its edits.
class PlanState : public QObject
{
    Q_OBJECT

public:
    /// A change to the current plan that is not yet applied, with the dtypes that it would give the open model.
    struct Edit {
        Plan plan;
        Resolution resolution;
        QString description;
    };

    explicit PlanState(const ModelState& modelState) : m_modelState(modelState) {}

    const Plan& current() const { return m_plan; }
    const Resolution& resolution() const { return m_resolution; }
    const Totals& totals(std::size_t module) const { return m_totals[module]; }
    const SubtreeFormats& formats() const { return m_formats; }
    /// Returns the dtype that the current plan gives a module's whole subtree, or nothing if the subtree is mixed. A
    /// layer with a format counts by the dtype that it computes in.
    std::optional<DType> uniformDType(std::size_t module) const;
    /// Returns the name of the one dtype, format or encoding that the item has under the plan, or "" if it is mixed.
    std::string plannedAs(Item item) const;
    /// Returns the name of the one dtype or encoding that the item has in the checkpoint, or "" if it is mixed.
    std::string storedAs(Item item) const;
    std::uint64_t bytesOf(Item item) const;
    /// True if the checkpoint holds any tensor quantised.
    bool hasEncodings() const { return !m_storedTotals.empty(); }
    /// True if the current plan gives this dtype to any module or castable tensor in the module's subtree.
    bool holds(std::size_t module, DType dtype) const;
    /// True if a plan can change the dtype of the item, or of anything in its subtree.
    bool isMovable(Item item) const;
    /// Returns whether a module's whole subtree runs under the plan's autocast, or nothing if only a part of it does.
    std::optional<bool> uniformAutocast(std::size_t module) const { return m_uniformAutocast[module]; }
    bool isPinned(Item item) const
    {
        return item.kind == Item::Kind::Tensor ? m_pinned.tensors[item.index] : m_pinned.modules[item.index];
    }
    QUndoStack& undoStack() { return m_undoStack; }

    /// Returns the formats that have a lane, the widest first: those of the plan, and those that the user has added.
    std::vector<LowBitFormat> formatLanes() const;
    /// Returns the formats of the lanes and the usual ones that fit the model, the widest first.
    std::vector<LowBitFormat> formatsToOffer() const;
    void addLane(LowBitFormat format);
    /// Removes a format's lane, as soon as it is empty.
    void removeLane(LowBitFormat format);
    void removeLanes() { m_addedLanes.clear(); }

    /// True if both resolutions give every module and tensor the same precision and the same autocast.
    static bool isAlike(const Resolution& one, const Resolution& other);
    /// Returns the edit that would move the items to a lane, so that a drag can show its effect before the drop. Throws
    /// for a format that reaches no linear layer among them, or that does not fit one.
    Edit prepareMove(const std::vector<Item>& items, Precision precision) const;
    /// Returns the edit that would turn the plan's autocast on or off in the modules among the items.
    Edit prepareAutocast(const std::vector<Item>& items, bool isOn) const;
    /// Takes the modules among the items out of autocast, or puts them back if all are out. It is one undo step.
    void toggleAutocast(const std::vector<Item>& items);
    /// Applies a prepared plan edit as one undo step, unless it changes no precision and no module's autocast.
    void move(Edit prepared);
    /// Moves the items to a lane as one undo step, or else emits `refused`.
    void move(const std::vector<Item>& items, Precision precision);
    /// Replaces the plan as one undo step. Throws, and changes nothing, if the new plan does not fit the model.
    void replace(const Plan& plan, const QString& description);
    /// Adds a fix to the end of the plan as one undo step.
    void append(const Fix& fix, const QString& description);
    /// Pins the items so that a search leaves them as they are, or unpins them if all are pinned. It is one undo step.
    void togglePins(const std::vector<Item>& items);
    /// Adds an entry to the plan's undo history and calls `redo`. `NamedPlans` makes its edits undoable this way.
    void pushUndoStep(const QString& description, std::function<void()> redo, std::function<void()> undo);
    /// Drops the `input:` rules of an edited plan if the model is a bare checkpoint, in which they match nothing.
    Plan withoutUnmatchedInputs(Plan edited) const;

    /// Sets the current plan when another model is opened, and clears the undo history.
    void reset(const Plan& plan, Resolution resolution);
    /// Keeps the plan and its history when the same model gets a new tree, as it does on another machine.
    void followTree(Resolution resolution) { set(Plan(m_plan), std::move(resolution)); }
    /// Takes the digest of GPTQ's samples, once a job has found it, so that saving the plan keeps it. It is no edit.
    void completeCalibration(const Calibration& found);

signals:
    void changed();
    /// Emitted when the user adds or removes a lane. After `changed`, the lanes may differ too.
    void lanesChanged();
    /// Gives the reason why a move has changed nothing.
    void refused(const QString& reason);
    /// Emitted by `reset`, while the new model is still being opened.
    void wasReset();

private:
    /// A set of dtypes, by their positions in `kPlanDTypes`.
    using LaneSet = std::bitset<kPlanDTypes.size()>;

    void push(Edit edit);
    void set(const Plan& plan, Resolution resolution);
    /// Returns for each module the dtypes of the castable tensors in its subtree (and modules, if `withCode`).
    std::vector<LaneSet> lanesOfSubtrees(const Resolution& resolution, bool withCode) const;
    const ModuleTree& tree() const { return *m_modelState.tree(); }
    std::string matchOf(Item item) const;
    /// Names the items for the text of an undo step.
    QString nameOf(const std::vector<Item>& items) const;

    const ModelState& m_modelState;
    Plan m_plan;
    Resolution m_resolution;
    std::vector<Totals> m_totals;
    std::vector<Totals> m_storedTotals; ///< Empty unless the checkpoint holds a quantised tensor.
    SubtreeFormats m_formats;
    std::set<LowBitFormat> m_addedLanes; ///< The formats that keep their lanes while those are empty.
    std::vector<LaneSet> m_plannedLanes;
    std::vector<LaneSet> m_storedLanes;
    std::vector<std::optional<bool>> m_uniformAutocast;
    Pinned m_pinned;
    QUndoStack m_undoStack;
};

} // namespace halfwise
