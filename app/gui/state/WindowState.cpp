#include "app/gui/state/WindowState.h"

#include "app/gui/state/plan/PlanHistory.h"
#include "app/jobs/OpenJob.h"

namespace halfwise {
namespace {

/// Returns the module or tensor of `to` that has the name of `item` in `from`, if there is one.
std::optional<Item> namesakeOf(Item item, const ModuleTree& from, const ModuleTree& to)
{
    const std::optional<std::size_t> index = item.kind == Item::Kind::Tensor
                                                 ? to.findTensor(from.tensors()[item.index].name)
                                                 : to.findModule(from.modules()[item.index].path);
    return index ? std::optional(Item{item.kind, *index}) : std::nullopt;
}

} // namespace

WindowState::WindowState()
{
    QObject::connect(&settings, &SettingsState::runChanged, &namedPlans, &NamedPlans::clearFigures);
    QObject::connect(&settings, &SettingsState::runChanged, &project, &ProjectState::markSettingsChanged);
}

void WindowState::open(Model source, std::shared_ptr<const ModuleTree> tree, QString title, const Plan& startingPlan,
                       ProjectContents contents)
{
    Resolution resolution = resolve(startingPlan, *tree);
    settings.setRun(settingsFor(source, settings.run()));
    training.clear();
    replaceModel(std::move(source), std::move(tree));
    model.m_title = std::move(title);
    project.reset(contents.file);
    plan.removeLanes();
    plan.reset(startingPlan, std::move(resolution));
    namedPlans.reset(contents.namedPlans, contents.isSaved ? contents.namedPlans : std::vector<NamedPlan>());
    emit model.opened();
}

void WindowState::relocate(Model source, std::shared_ptr<const ModuleTree> tree)
{
    Resolution resolution = resolve(plan.current(), *tree);
    replaceModel(std::move(source), std::move(tree));
    plan.followTree(std::move(resolution));
    emit model.opened();
}

PlanCarrier WindowState::reload(Model source, std::shared_ptr<const ModuleTree> tree, const std::string& set)
{
    PlanHistory history(plan, namedPlans);
    PlanCarrier account = history.carryOver(*tree, set);
    const std::optional<Item> before = selection.item();
    const std::optional<Item> selected = before ? namesakeOf(*before, *model.tree(), *tree) : std::nullopt;

    // An unchanged hub model or folder comes back from the cache as the same file.
    training.beginReload(model.canRun() && source.file != model.model().file);
    replaceModel(std::move(source), std::move(tree));
    history.restore(*model.tree(), plan, namedPlans);
    emit model.opened();
    training.endReload();
    if (selected)
        selection.select(*selected);
    return account;
}

void WindowState::replaceModel(Model source, std::shared_ptr<const ModuleTree> tree)
{
    emit model.aboutToOpen();
    // The last holder of a model ends its Python, and trims the cache.
    m_files.release(std::make_shared<Model>(std::exchange(model.m_model, std::move(source))));
    model.m_tree = std::move(tree);
    model.m_storedBytes = model.m_tree->checkpoint().byteCount();
    ++model.m_generation;
    run.reset();
    benchmark.reset();
    harms.reset();
    search.reset();
    data.reset();
    diff.reset();
    quality.reset();
    selection.reset();
    namedPlans.clearFigures();
}

std::function<Project()> WindowState::deferredProject() const
{
    return [source = model.model(), runs = model.canRun(), title = model.title().toStdString(), chosen = settings.run(),
            current = plan.current(), named = namedPlans.all()] {
        Project whole = Project::about(source, runs, title);
        whole.settings = chosen;
        whole.plan = current;
        whole.plans = named;
        return whole;
    };
}

InputFiles WindowState::filesBesideModel(bool withProject) const
{
    InputFiles inputs;
    if (withProject)
        inputs.add(project.file().toStdString());
    for (const TrainingRun& each : training.all()) {
        if (const auto file = each.record ? each.record->source() : nullptr)
            inputs.add(file->path());
    }
    return inputs;
}

InputFiles WindowState::inputFiles(bool withProject) const
{
    InputFiles inputs = filesBesideModel(withProject);
    if (model.tree())
        inputs.add(model.model(), model.tree()->checkpoint());
    return inputs;
}

} // namespace halfwise
