#pragma once

#include "app/gui/controllers/running/RunController.h"
#include "app/gui/state/CurrentVerdict.h"
#include "app/gui/widgets/Banner.h"

namespace halfwise {

/// The strip above all pages. It says whether the current plan is safe, why, and at what cost, and offers the next
/// step.
class VerdictBar : public Banner
{
    Q_OBJECT

public:
    /// What one of the strip's buttons asks for.
    enum class Offer {
        ShowWhere,
        ShowNotes,
        ShowTraining,
        ShowQuality,
        Attach,
        Run,
        TryFp16,
        Fix,
        FindPlan,
        Check,
        Export
    };

    VerdictBar(WindowState& state, RunController& runs, QWidget* parent = nullptr);

    /// Hides the strip of a checkpoint that cannot run while the user only inspects it, since its page has the answer.
    void setInspecting(bool isInspecting);
    QString heading() const { return m_heading->text(); }

signals:
    /// Asks for a step that the strip does not take itself, as it does `Fix`.
    void requested(halfwise::VerdictBar::Offer offer);

protected:
    void changeEvent(QEvent* event) override;

private:
    struct Content {
        QString heading;
        QColor color;
        QString text;
        QString detail;            ///< A second line, such as the fix.
        std::vector<Offer> offers; ///< The last is the step to take.
    };

    Content beforeRun() const;
    QString detailOf(const RunReport& report, const PlanVerdict& verdict) const;
    std::vector<Offer> offersAfter(const PlanVerdict& verdict) const;
    /// True if the fix would take the model past the size that the last search was given.
    bool exceedsGoal(const TriedFix& fix) const;
    /// False for a fix that breaks the searched size, and still leaves a doubtful plan doubtful.
    bool isWorthOffering(const TriedFix& fix, const PlanVerdict& verdict) const;
    bool isTryingFix() const;
    /// True if the run that should confirm the shown prediction was cancelled or has failed.
    bool isLeftUnconfirmed() const;
    void refresh();

    WindowState& m_state;
    RunController& m_runs;
    bool m_isInspecting = false;
    QLabel* m_heading;
    std::map<Offer, QPushButton*> m_buttons;
};

} // namespace halfwise
