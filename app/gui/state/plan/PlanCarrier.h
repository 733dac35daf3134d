#pragma once

#include "app/sources/Project.h"
#include "core/plan/tree/ModuleTree.h"

#include <QCoreApplication>

namespace halfwise {

/// Fits plans to a model that they were not made for, and keeps account of the rules and pins that this changes.
class PlanCarrier
{
    Q_DECLARE_TR_FUNCTIONS(PlanCarrier)

public:
    /// Creates a carrier to `tree`, which must outlive it. If the plans were made for a training checkpoint, `set` is
    /// the path of the model's weights in it.
    explicit PlanCarrier(const ModuleTree& tree, std::string set = {}) : m_tree(tree), m_set(std::move(set)) {}

    /// Returns the plan without what matches nothing. `name` is that of a named plan, or "" for the current one.
    Plan carry(const Plan& plan, const std::string& name = {});
    std::vector<NamedPlan> carry(std::vector<NamedPlan> plans);

    bool hasLostAny() const { return !m_lost.empty(); }
    /// Returns a sentence on the rules and pins that were dropped, or "" if none was.
    QString lostText() const;
    /// Returns a sentence on the rules that were rewritten for a name with another prefix, or "" if none was.
    QString renamedText() const;

private:
    const ModuleTree& m_tree;
    std::string m_set;
    std::vector<std::string> m_lost;
    std::vector<std::string> m_renamed;
};

} // namespace halfwise
