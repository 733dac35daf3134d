#pragma once

#include "app/client/PlanFigures.h"
#include "app/client/Project.h"

#include <QObject>

#include <deque>

namespace halfwise {

/// The plans that the user has named, and what has been measured of any plan of the open model.
class PlanShelf : public QObject
{
    Q_OBJECT

public:
    const std::vector<NamedPlan>& plans() const { return m_plans; }
    /// For another model, and with no signal.
    void reset(std::vector<NamedPlan> plans, bool areSaved);
    /// For the undo stack. A user's edit goes through the document.
    void setPlans(std::vector<NamedPlan> plans);
    /// `name`, or if that is taken the same with a number.
    std::string freeName(const std::string& name) const;
    bool isSaved() const { return m_plans == m_saved; }
    void markSaved() { m_saved = m_plans; }

    void note(const Plan& plan, const RunReport& report);
    void note(const Plan& plan, const GainReport& report);
    /// When the model or the settings of a run have changed.
    void forgetFigures();

    /// The named plans and, unless it is among them, `current` after them.
    std::vector<NamedPlan> withCurrent(const Plan& current) const;
    std::vector<PlanFigures> figuresOf(const std::vector<NamedPlan>& plans, const ModuleTree& tree) const;

signals:
    void changed();

private:
    PlanFigures& entryFor(const Plan& plan);

    std::vector<NamedPlan> m_plans;
    std::vector<NamedPlan> m_saved;
    std::deque<std::pair<Plan, PlanFigures>> m_figures;
};

} // namespace halfwise
