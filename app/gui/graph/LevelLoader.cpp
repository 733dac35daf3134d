#include "app/gui/graph/LevelLoader.h"

#include "app/gui/graph/NodeItem.h"
#include "app/gui/state/QtText.h"
#include "core/graph/TraceOutline.h"

namespace halfwise {
namespace {

/// Where a model's trace is: in a file on this machine, or in what its server has sent. It may be in neither.
struct TracePlace {
    std::filesystem::path file;
    Server server;

    static TracePlace of(const ModelState& modelState)
    {
        const Model& model = modelState.model();
        return {modelState.canRun() && model.hasWeightsHere() ? model.file : "", model.server.value_or(Server())};
    }
};

/// Returns a model's flow. It has no trace if the model has none, or if that cannot be read, which `failure` then says.
std::shared_ptr<const ModelFlow> readFlow(const std::shared_ptr<const ModuleTree>& tree, const TracePlace& place,
                                          const Progress& progress, QString& failure)
{
    try {
        if (!place.file.empty())
            return std::make_shared<const ModelFlow>(ModelFlow::load(place.file, *tree, progress));
        if (place.server.trace)
            return std::make_shared<const ModelFlow>(graphFromOutline(*place.server.trace, tree));
    } catch (const std::exception& error) {
        progress.throwIfCancelled();
        failure = qt(error.what());
    }
    return std::make_shared<const ModelFlow>(tree);
}

} // namespace

LevelLoader::LevelLoader(const ModelState& modelState, const PlanState& plan, const RunState& run, QObject* parent)
    : QObject(parent), m_modelState(modelState), m_plan(plan), m_run(run)
{
    connect(&modelState, &ModelState::aboutToOpen, this, &LevelLoader::forgetModel);
    connect(&modelState, &ModelState::opened, this, [this] {
        m_isOpening = false;
        invalidate();
    });
    connect(&plan, &PlanState::changed, this, &LevelLoader::invalidate);
    connect(&run, &RunState::changed, this, [this] {
        m_hasNewRun = m_destination.isOverriddenByNewCause = true;
        invalidate();
    });
    connect(&m_jobs, &JobQueue::failed, this, [this](const QString& message) {
        m_failure = message;
        m_level.reset();
        emit changed();
        startDiagram();
    });
    connect(&m_jobs, &JobQueue::cancelled, this, &LevelLoader::takeCancellation);
}

void LevelLoader::forgetModel()
{
    m_jobs.cancel();
    m_isStopped = false;
    m_destination = {};
    m_unfolded.clear();
    m_flow.reset();
    m_marks.reset();
    m_level.reset();
    m_lastLevel.reset();
    m_lastCause.reset();
    m_failure.clear();
    m_explainsCause = false;
    m_hasNewRun = m_isOpening = true;
    emit changed();
}

void LevelLoader::setShown(bool isShown, const QFont& font, QSizeF room)
{
    const bool wraps = !m_level || m_level->layout.form != DiagramLayout::Form::Flow ||
                       m_level->diagram.nodes.size() <= DiagramLayout::kMostWrappedNodes;
    m_isOutdated = m_isOutdated || font != m_font || (wraps && room != m_room);
    m_isShown = isShown;
    m_font = font;
    m_room = room;
    startDiagram();
}

void LevelLoader::openLevel(std::size_t level)
{
    m_destination = {.level = level, .isOverriddenByNewCause = false};
    invalidate();
}

void LevelLoader::reveal(std::size_t module)
{
    m_destination = {.module = module, .isOverriddenByNewCause = false};
    invalidate();
}

void LevelLoader::setFolded(const std::vector<std::size_t>& blocks, bool areFolded)
{
    for (const std::size_t block : blocks) {
        if (areFolded)
            m_unfolded.erase(block);
        else
            m_unfolded.insert(block);
    }
    invalidate();
}

void LevelLoader::resume()
{
    m_isStopped = false;
    emit changed();
    invalidate();
}

void LevelLoader::start(const QString& stage, const JobQueue::Job& job)
{
    m_jobGeneration = m_modelState.generation();
    m_jobs.start(stage, [this, job](const Progress& progress) {
        return [this, finish = job(progress), stop = progress.stop] {
            stop.stop_requested() ? takeCancellation() : finish();
        };
    });
}

void LevelLoader::takeCancellation()
{
    if (m_jobGeneration != m_modelState.generation()) // `forgetModel` has cancelled the job, and not the user
        return startDiagram();
    m_isStopped = m_hasNewRun = true;
    m_level.reset();
    emit changed();
}

void LevelLoader::invalidate()
{
    m_isOutdated = true;
    startDiagram();
}

DrawnLevel LevelLoader::chooseLevel(DrawnLevel level, const Destination& destination, bool hasNewCause)
{
    level.explainsCause = (hasNewCause && destination.isOverriddenByNewCause) ||
                          (destination.module && destination.module == level.marks->cause());
    level.diagram.level = level.explainsCause  ? level.marks->causeLevel()
                          : destination.module ? level.flow->levelAbove(*destination.module)
                          : destination.level  ? *destination.level
                                               : level.flow->mainLevel();
    return level;
}

void LevelLoader::startDiagram()
{
    if (!m_isShown || !m_isOutdated || m_isOpening || m_isStopped || isBusy() || !m_modelState.tree())
        return;
    m_isOutdated = false;
    const bool hasNewRun = std::exchange(m_hasNewRun, false) || !m_marks;
    const auto report = hasNewRun && m_run.figures() ? std::make_shared<const RunReport>(*m_run.figures()) : nullptr;
    Destination destination = std::exchange(m_destination, {});
    destination.level = destination.level ? destination.level : m_lastLevel;

    start(tr("Reading the graph"), [=, this, known = DrawnLevel{m_flow, m_marks}, tree = m_modelState.tree(),
                                    place = TracePlace::of(m_modelState), resolution = m_plan.resolution(),
                                    unfolded = m_unfolded, lastCause = m_lastCause,
                                    isFinal = m_run.report() != nullptr](const Progress& progress) {
        QString failure;
        auto level = std::make_shared<DrawnLevel>(known);
        level->flow = known.flow ? known.flow : readFlow(tree, place, progress, failure);
        progress.report(-1, tr("Finding the nodes").toStdString());
        if (hasNewRun)
            level->marks = std::make_shared<const RunMarks>(report ? RunMarks(*level->flow, *report) : RunMarks());
        const std::optional<std::size_t> cause = level->marks->cause();
        *level = chooseLevel(*level, destination, cause && cause != lastCause);
        level->diagram = diagramOf(*level->flow, level->diagram.level, resolution, *level->marks, unfolded);
        return [=, this] {
            m_lastCause = isFinal ? cause : m_lastCause;
            m_failure = m_flow ? m_failure : failure;
            takeDiagram(std::move(*level));
        };
    });
}

void LevelLoader::takeDiagram(DrawnLevel level)
{
    m_flow = level.flow;
    m_marks = level.marks;
    m_explainsCause = level.explainsCause || (m_explainsCause && m_lastLevel == level.diagram.level);
    m_lastLevel = level.diagram.level;
    m_isOutdated ? startDiagram() : startLayout(std::move(level));
}

void LevelLoader::startLayout(DrawnLevel level)
{
    level.captions = CaptionWriter(m_plan, *level.flow, *level.marks, level.diagram).captions();
    level.explainsCause = std::exchange(m_explainsCause, false);
    std::vector<DiagramBox> sizes;
    const NodeFonts fonts(m_font);
    for (std::size_t index = 0; index < level.captions.size(); ++index) {
        const QSizeF size = NodeItem::sizeFor(level.diagram.nodes[index], level.captions[index], fonts);
        sizes.push_back({0, 0, size.width(), size.height()});
    }
    start(tr("Laying out the graph"),
          [this, sizes, room = DiagramBox{0, 0, m_room.width(), m_room.height()},
           drawn = std::make_shared<DrawnLevel>(std::move(level))](const Progress& progress) {
              progress.throwIfCancelled(); // Graphviz cannot be stopped, but `layOut` gives it no level that takes long
              drawn->layout = layOut(drawn->diagram, sizes, room);
              return [=, this] {
                  m_level = drawn;
                  emit changed();
                  startDiagram();
              };
          });
}

} // namespace halfwise
