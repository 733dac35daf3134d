#include "app/jobs/OpenJob.h"

#include "core/checkpoint/ModelFolder.h"
#include "core/plan/Resolution.h"

namespace halfwise {
namespace {

OpenModel openWeightsOrModel(const CaptureRequest& named, const Plan& plan, bool needsForwardPass,
                             const Progress& progress)
{
    needsForwardPass = needsForwardPass || plan.needsCalibration();
    if (!needsForwardPass && namesCheckpoint(named)) {
        OpenModel weights = withTree({named.source});
        const Checkpoint& checkpoint = weights.tree->checkpoint();
        try {
            resolve(plan, *weights.tree);
            if (isAdapter(checkpoint) ? named.adapter.empty()
                                      : !appliesAdapter(named)) // only the model joins an adapter to its base
                return weights;
        } catch (const Error&) { // the model has classes, inputs and names that its files lack
            if (checkpoint.folder.empty() || !modelBehind(checkpoint))
                throw;
        }
    }
    const bool wantsModel = needsForwardPass || namesCheckpoint(named);
    Model model = locateModel(wantsModel ? sourceBeside(named).value_or(named) : named, progress);
    model.named = named;
    return withTree(model);
}

} // namespace

OpenModel openProjectModel(Engines& engines, const Project& project, bool carriesPlan, const Progress& progress)
{
    if (!project.runs)
        return withTree({project.model.source});
    return engines.at(project.engine).open(quickestName(project.model, project.engine), carriesPlan, progress);
}

OpenModel captureAgain(Engines& engines, const Model& model, bool train, const Progress& progress)
{
    CaptureRequest request = model.source.value();
    request.train = train;
    if (!request.weights.empty()) // the user's own file, and not the cache's copy of what it once held
        request.weights = model.weights;
    OpenModel opened = engines.of(model).open(request, false, progress);
    opened.model.named = model.named;
    return opened;
}

OpenModel openToExport(const CaptureRequest& named, const Plan& plan, bool needsForwardPass, const Progress& progress)
{
    OpenModel opened = openWeightsOrModel(named, plan, needsForwardPass, progress);
    opened.notes = opened.tree->checkpoint().notes;
    opened.carried = planCarriedBy(named, *opened.tree, opened.notes);
    return opened;
}

RunSettings settingsFor(const Model& model, RunSettings chosen)
{
    chosen.exact = chosen.exact || model.isCpuSnapshot;
    return chosen;
}

} // namespace halfwise
