#pragma once

#include "app/gui/state/Item.h"
#include "core/diagram/Diagram.h"
#include "core/plan/Totals.h"

#include <QCoreApplication>

namespace halfwise {

class PlanState;

/// What one node of the graph says under the current plan.
struct NodeCaption {
    QString title;
    QString subtitle;      ///< A module's class, the number of further operations, or where an input was made.
    std::string precision; ///< The dtype or format of most of the node's bytes, or "" if it has none.
    QString precisionText; ///< That name, with a word on a mix or on autocast.
    QString size;          ///< Empty where `shares` tell it.
    std::vector<Totals::Share> shares; ///< The bytes of a mixed module, largest first.
    std::optional<DType> ownDType;     ///< The dtype of a mixed module's own code, unless `precision` names it.
    QString causePlace;                ///< The module with the first cause, if that lies deeper within the node.
    std::optional<DType> castIn;       ///< The dtype that values are cast to as they arrive.
    std::optional<DType> castOut;      ///< The dtype that values are cast to as they leave.
};

/// Writes the captions and the tooltips of one diagram. All that it is given must outlive it.
class CaptionWriter
{
    Q_DECLARE_TR_FUNCTIONS(CaptionWriter)

public:
    CaptionWriter(const PlanState& plan, const ModelFlow& flow, const RunMarks& marks, const Diagram& diagram)
        : m_plan(plan), m_flow(flow), m_marks(marks), m_diagram(diagram)
    {
    }

    std::vector<NodeCaption> captions() const;
    /// Returns the lines of a tooltip, as plain text.
    std::vector<std::string> describe(const DiagramNode& node) const;
    std::vector<std::string> describe(const DiagramEdge& edge) const;

private:
    NodeCaption captionOf(const DiagramNode& node) const;
    void addPrecision(const DiagramNode& node, NodeCaption& caption) const;
    std::string titleOf(const DiagramNode& node) const;
    Totals totalsOf(const DiagramNode& node) const;
    std::vector<std::string> describeModules(const DiagramNode& node) const;
    std::vector<std::string> describeOperations(const DiagramNode& node) const;
    std::string labelOf(std::size_t module) const;

    const PlanState& m_plan;
    const ModelFlow& m_flow;
    const RunMarks& m_marks;
    const Diagram& m_diagram;
};

/// Returns a module's path from another module on, or its whole path if it lies outside of that one.
std::string pathFrom(const ModuleTree& tree, std::size_t outer, std::size_t module);
/// Returns what moves to a lane with a node: its modules, or the code of the module that makes its operations.
std::vector<Item> itemsOf(const DiagramNode& node);

} // namespace halfwise
