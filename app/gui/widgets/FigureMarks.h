#pragma once

// How the tree and the graph show a module's figures.

#include "core/plan/Totals.h"

#include <QPalette>
#include <QRectF>

class QPainter;

namespace halfwise {

class PlanState;

/// The precisions in a module's subtree under the plan.
struct Mixture {
    /// The subtree's one precision, or else the one with the most bytes. Formats count by family there, as "int4".
    /// Empty if the subtree has nothing that a plan could change, and nothing quantised.
    std::string name;
    std::size_t others = 0; ///< The number of further dtypes and families of formats.
    /// The bytes of a mixed subtree, largest first. A dtype that only code runs in has a share of no bytes.
    std::vector<Totals::Share> shares;

    /// `totals` are those of the module, or of several that are alike.
    static Mixture of(const ModuleTree& tree, const PlanState& plan, std::size_t module, const Totals& totals);
};

/// Returns the part of a format's name that gives its numbers, such as "int4" of "int4_g64_asym". Any other name is
/// returned whole.
std::string familyOf(const std::string& precision);

/// Returns the colour of a headroom's text, or nothing for the usual one.
std::optional<QColor> headroomTextColor(double headroom, const QPalette& palette);
/// Fills a bar with the colour of each share, in proportion to its bytes.
void paintShares(QPainter& painter, const QRectF& bar, const std::vector<Totals::Share>& shares);

} // namespace halfwise
