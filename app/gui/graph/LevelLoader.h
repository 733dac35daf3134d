#pragma once

#include "app/gui/graph/NodeCaption.h"
#include "app/gui/state/RunState.h"
#include "app/gui/tasks/JobQueue.h"
#include "core/diagram/DiagramLayout.h"

#include <QFont>
#include <QSizeF>

namespace halfwise {

/// One level of the open model, ready to be drawn.
struct DrawnLevel {
    std::shared_ptr<const ModelFlow> flow;
    std::shared_ptr<const RunMarks> marks;
    Diagram diagram;
    std::vector<NodeCaption> captions;
    DiagramLayout layout;
    bool explainsCause = false; ///< True if the level was chosen for the run's first cause.
};

/// Keeps one level of the graph up to date with the model, the plan and the run. It reads the trace and lays the level
/// out on a thread of its own, and does nothing while no view shows it.
class LevelLoader : public QObject
{
    Q_OBJECT

public:
    LevelLoader(const ModelState& modelState, const PlanState& plan, const RunState& run, QObject* parent);

    /// Returns the level that was finished last, or null if there is none for the open model.
    const std::shared_ptr<const DrawnLevel>& level() const { return m_level; }
    bool isBusy() const { return m_jobs.isBusy(); }
    BackgroundWork& work() { return m_jobs; }
    /// True once the user has cancelled `work`. There is then no level until `resume`, or until another model opens.
    bool isStopped() const { return m_isStopped; }
    void resume();
    /// Returns why the trace could not be read or the level not be drawn, or "".
    const QString& failure() const { return m_failure; }

    /// Starts or stops following the window's state. `room` is what the view has for the nodes.
    void setShown(bool isShown, const QFont& font, QSizeF room);
    void openLevel(std::size_t level);
    /// Opens the level that shows a module. For the module with the first cause, that is the level which explains it.
    void reveal(std::size_t module);
    void setFolded(const std::vector<std::size_t>& blocks, bool areFolded);

signals:
    void changed();

private:
    /// Which level to show next.
    struct Destination {
        std::optional<std::size_t> level;
        std::optional<std::size_t> module;
        bool isOverriddenByNewCause =
            true; ///< True if a new cause comes first, since its run is newer than the user's choice.
    };

    static DrawnLevel chooseLevel(DrawnLevel level, const Destination& destination, bool hasNewCause);

    void forgetModel();
    void invalidate();
    /// Starts a job whose result is dropped if it is cancelled, however late.
    void start(const QString& stage, const JobQueue::Job& job);
    void takeCancellation();
    void startDiagram();
    void takeDiagram(DrawnLevel level);
    void startLayout(DrawnLevel level);

    const ModelState& m_modelState;
    const PlanState& m_plan;
    const RunState& m_run;
    bool m_isShown = false;
    QFont m_font;
    QSizeF m_room;
    bool m_isOutdated = true;
    bool m_isOpening = false; ///< True while the model is replaced, when the plan may not fit it yet.
    bool m_hasNewRun = false;
    bool m_isStopped = false;
    int m_jobGeneration = 0; ///< The `ModelState::generation` that the last job was started for.
    Destination m_destination;
    std::set<std::size_t> m_unfolded;
    std::shared_ptr<const ModelFlow> m_flow;
    std::shared_ptr<const RunMarks> m_marks;
    std::shared_ptr<const DrawnLevel> m_level;
    std::optional<std::size_t> m_lastLevel; ///< The level of the last diagram, which may not be laid out yet.
    std::optional<std::size_t> m_lastCause; ///< The cause in the last finished run. A preview has none.
    bool m_explainsCause = false;           ///< `DrawnLevel::explainsCause` for the next level that is finished.
    QString m_failure;
    JobQueue m_jobs{0}; ///< Declared last, so that its thread ends before the other members are destroyed.
};

} // namespace halfwise
