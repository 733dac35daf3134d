#include "app/gui/graph/LevelLoader.h"

#include "app/gui/graph/NodeItem.h"
#include "app/gui/state/QtText.h"

namespace halfwise {
namespace {

/// Returns a model's flow. It has no trace if `file` is empty, or if the file cannot be read, which `failure` then
/// says.
std::shared_ptr<const ModelFlow> readFlow(const std::shared_ptr<const ModuleTree>& tree,
                                          const std::filesystem::path& file, QString& failure)
{
    try {
        if (!file.empty())
            return std::make_shared<const ModelFlow>(ModelFlow::load(file, *tree));
    } catch (const std::exception& error) {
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
        m_hasNewRun = m_destination.yieldsToCause = true;
        invalidate();
    });
    connect(&m_jobs, &JobQueue::failed, this, [this](const QString& message) {
        m_failure = message;
        m_level.reset();
        emit changed();
        startDiagram();
    });
}

void LevelLoader::forgetModel()
{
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
    m_destination = {.level = level, .yieldsToCause = false};
    invalidate();
}

void LevelLoader::reveal(std::size_t module)
{
    m_destination = {.module = module, .yieldsToCause = false};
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

void LevelLoader::invalidate()
{
    m_isOutdated = true;
    startDiagram();
}

DrawnLevel LevelLoader::chooseLevel(DrawnLevel level, const Destination& destination, bool hasNewCause)
{
    level.explainsCause = (hasNewCause && destination.yieldsToCause) ||
                          (destination.module && destination.module == level.marks->cause());
    level.diagram.level = level.explainsCause  ? level.marks->causeLevel()
                          : destination.module ? level.flow->levelAbove(*destination.module)
                          : destination.level  ? *destination.level
                                               : level.flow->mainLevel();
    return level;
}

void LevelLoader::startDiagram()
{
    if (!m_isShown || !m_isOutdated || m_isOpening || isBusy() || !m_modelState.tree())
        return;
    m_isOutdated = false;
    const bool hasNewRun = std::exchange(m_hasNewRun, false) || !m_marks;
    const auto report = hasNewRun && m_run.figures() ? std::make_shared<const RunReport>(*m_run.figures()) : nullptr;
    const bool hasTraceHere = m_modelState.canRun() && m_modelState.model().hasWeightsHere();
    Destination destination = std::exchange(m_destination, {});
    destination.level = destination.level ? destination.level : m_lastLevel;

    m_jobs.start({}, [=, this, known = DrawnLevel{m_flow, m_marks}, tree = m_modelState.tree(),
                      file = hasTraceHere ? m_modelState.model().file : std::filesystem::path(),
                      resolution = m_plan.resolution(), unfolded = m_unfolded, lastCause = m_lastCause,
                      isFinal = m_run.report() != nullptr,
                      generation = m_modelState.generation()](const Progress& /*progress*/) {
        QString failure;
        auto level = std::make_shared<DrawnLevel>(known);
        level->flow = known.flow ? known.flow : readFlow(tree, file, failure);
        if (hasNewRun)
            level->marks = std::make_shared<const RunMarks>(report ? RunMarks(*level->flow, *report) : RunMarks());
        const std::optional<std::size_t> cause = level->marks->cause();
        *level = chooseLevel(*level, destination, cause && cause != lastCause);
        level->diagram = diagramOf(*level->flow, level->diagram.level, resolution, *level->marks, unfolded);
        return [=, this] {
            if (generation != m_modelState.generation())
                return startDiagram();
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
    m_jobs.start({}, [this, sizes, room = DiagramBox{0, 0, m_room.width(), m_room.height()},
                      drawn = std::make_shared<DrawnLevel>(std::move(level)),
                      generation = m_modelState.generation()](const Progress& /*progress*/) {
        drawn->layout = layOut(drawn->diagram, sizes, room);
        return [=, this] {
            if (generation == m_modelState.generation()) {
                m_level = drawn;
                emit changed();
            }
            startDiagram();
        };
    });
}

} // namespace halfwise
