#pragma once

#include "core/base/Progress.h"
#include "core/plan/tree/ModuleTree.h"

namespace halfwise {

// The window cannot include Program.h, since Qt defines `slots` as a macro.
struct BatchInput;
struct Graph;
struct Program;

/// How a model's modules call each other and pass values on, in its first batch and its stored dtypes. It divides the
/// model into levels: a level is the inside of one module, and shows the calls and the operations of its code.
class ModelFlow
{
public:
    /// The program steps of one module call, from its entry to its exit.
    struct CallSteps {
        std::size_t entry = 0;
        std::size_t exit = 0;

        bool holds(std::size_t step) const { return entry <= step && step <= exit; }
    };

    /// Describes a model with no trace. Its levels follow the module tree.
    explicit ModelFlow(std::shared_ptr<const ModuleTree> tree);
    explicit ModelFlow(std::shared_ptr<const Graph> graph);
    /// Reads the traces of an open model from its file. Throws if the file no longer holds the modules of `tree`.
    static ModelFlow load(const std::filesystem::path& file, const ModuleTree& tree, const Progress& progress);

    const ModuleTree& tree() const { return *m_tree; }
    bool hasTrace() const { return m_graph != nullptr; }
    /// Returns the traced pass, which has no steps if there is no trace.
    const Program& program() const { return *m_program; }
    /// Returns the name of a step's operator without its namespace and overload: "add" for "aten.add.Tensor".
    std::string_view operatorAt(std::size_t step) const;
    /// Returns the file, the line and the statement of an operator call: "model.py:12  x = x + y".
    std::string statementAt(std::size_t step) const;

    /// Returns a module's calls, in the order in which they begin.
    const std::vector<CallSteps>& callsOf(std::size_t module) const { return m_modules[module].calls; }
    /// Returns the index of the module's innermost call that holds a step, if any does.
    std::optional<std::size_t> callAround(std::size_t module, std::size_t step) const;
    /// Returns the step that leaves the call which the step `entry` enters.
    std::size_t exitOf(std::size_t entry) const { return m_exits.at(entry); }
    /// Returns the step that gives a slot its value, or nothing for a weight, a constant or an input.
    std::optional<std::size_t> makerOf(std::size_t slot) const { return m_slots[slot].maker; }
    /// Returns the slot that a value had before it crossed any module boundary.
    std::size_t firstSlotOf(std::size_t slot) const { return m_slots[slot].first; }
    /// Returns the input of the model that a slot holds, even behind boundaries, or null.
    const BatchInput* inputIn(std::size_t slot) const;
    /// True if an operation reads the slot's value or the model returns it, whatever boundaries lie between.
    bool isRead(std::size_t slot) const { return m_slots[slot].isRead; }
    /// True unless the slot is known to hold something that no boundary casts, such as integers.
    bool isFloating(std::size_t slot) const { return m_slots[slot].isFloating; }
    /// True if a step has a result for which `isFloating` holds.
    bool makesFloats(std::size_t step) const;

    /// True for a list of blocks with no code of its own. The level above shows the blocks in its place.
    bool isContainer(std::size_t module) const { return m_modules[module].isContainer; }
    /// True if a module has a level: it calls other modules, or makes several operations.
    bool hasLevel(std::size_t module) const;
    /// Returns the level that shows a module, or what it holds. For the root, that is its own level. A module with
    /// several callers shows in that of its call around `step`, or else in that of its first call.
    std::size_t levelAbove(std::size_t module, std::optional<std::size_t> step = {}) const;
    /// Returns the levels from the root's down to this one.
    std::vector<std::size_t> levelsDownTo(std::size_t level) const;
    /// Returns the level to open first: the root's, or that of a child which holds nearly all modules.
    std::size_t mainLevel() const;

private:
    struct ModuleFacts {
        std::vector<CallSteps> calls;
        std::size_t ownOperations = 0; ///< Summed over all calls.
        bool callsOthers = false;
        bool isContainer = false;
    };

    struct SlotFacts {
        std::optional<std::size_t> maker;
        std::size_t first = 0;
        bool isRead = false;
        bool isFloating = true;
    };

    void findCalls();
    void followValues();
    void findContainers();

    std::shared_ptr<const ModuleTree> m_tree;
    std::shared_ptr<const Graph> m_graph; ///< `m_program` points into it.
    std::shared_ptr<const Program> m_program;
    std::vector<ModuleFacts> m_modules;
    std::vector<SlotFacts> m_slots;
    std::unordered_map<std::size_t, std::size_t> m_exits;
};

} // namespace halfwise
