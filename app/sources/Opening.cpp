#include "app/sources/Opening.h"

#include "app/process/SetUp.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/checkpoint/ModelFolder.h"
#include "core/checkpoint/pt2/Pt2Archive.h"
#include "core/graph/Graph.h"
#include "core/plan/edits/CarryOver.h"

#include <unistd.h>

#include <algorithm>

namespace halfwise {

bool namesCheckpoint(const CaptureRequest& request)
{
    std::error_code ignored;
    return request.data.empty() && request.inputs.empty() && request.weights.empty() && request.weightsSet.empty() &&
           request.revision.empty() && (request.adapter.empty() || request.adapter == "drop") &&
           !request.source.ends_with(".py") && std::filesystem::exists(request.source, ignored);
}

bool appliesAdapter(const CaptureRequest& request)
{
    return request.adapter != "drop" && !request.source.empty() && holdsAdapter(snapshotOf(request.source));
}

std::optional<CaptureRequest> modelBehind(const Checkpoint& checkpoint)
{
    const auto isModel = [](const WeightSet& set) { return set.kind != WeightSet::Kind::Optimizer; };
    if (!checkpoint.format->isStateDict || !hasEngine() ||
        (!checkpoint.sets.empty() && std::none_of(checkpoint.sets.begin(), checkpoint.sets.end(), isModel)))
        return std::nullopt;
    if (isAdapter(checkpoint))
        return CaptureRequest{std::filesystem::absolute(checkpoint.file->path()).parent_path()};
    return sourceBeside({checkpoint.file->path()});
}

bool isWorthCapturing(const Checkpoint& checkpoint)
{
    if (isPending(Part::Engine) && !isSettingUp()) // the user has stopped the set-up, and opening must not resume it
        return false;
    std::uint64_t values = 0;
    for (const StoredTensor& tensor : checkpoint.tensors) {
        if (tensor.isFixed)
            return false;
        values += tensor.data.count();
    }
    const auto memory = static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
    // An adapter does not tell the size of its base model.
    return !checkpoint.hasGraph && !isAdapter(checkpoint) && checkpoint.sets.empty() &&
           checkpoint.otherContent.empty() && byteSize(DType::Fp32, values) < memory / 4;
}

std::string nameOf(const Checkpoint& checkpoint)
{
    std::filesystem::path path = std::filesystem::absolute(checkpoint.path()).lexically_normal();
    if (!path.has_filename())
        path = path.parent_path();
    const std::string repository = path.parent_path().parent_path().filename();
    const bool isSnapshot = path.parent_path().filename() == "snapshots" && repository.starts_with("models--");
    return isSnapshot ? repository.substr(repository.rfind("--") + 2) : path.filename().string();
}

Plan planCarriedBy(const CaptureRequest& model, const ModuleTree& tree, std::vector<std::string>& notes)
{
    if (!tree.checkpoint().hasGraph)
        return startingPlan(tree, notes);
    if (!model.weights.empty() || !namesCheckpoint({model.source}))
        return {};
    const std::shared_ptr<const Checkpoint> files = openCheckpoint(model.source);
    // The rules may name an adapter's modules, which the weights of its base model lack.
    const Plan plan =
        appliesAdapter(model) ? embeddedPlan(*files).value_or(Plan()) : startingPlan(ModuleTree(files), notes);
    std::vector<std::string> lost;
    Plan carried = carriedOver(plan, tree, lost);
    if (!lost.empty())
        notes.push_back(
            fmt::format("Some rules of the export's plan match nothing in its model: {}.", listing(lost, 3)));
    return carried;
}

OpenModel withTree(Model model, std::shared_ptr<const Checkpoint> checkpoint)
{
    model.isCpuSnapshot = !checkpoint->snapshotPlan.empty() &&
                          Pt2Archive(checkpoint->file).manifest()->value("/traces/0/device"_json_pointer, "") == "cpu";
    return {std::move(model), std::make_shared<const ModuleTree>(std::move(checkpoint))};
}

OpenModel withTree(const Model& model)
{
    return withTree(model, openCheckpoint(model.file));
}

OpenModel openToRun(const CaptureRequest& named, bool carriesPlan, const Progress& progress)
{
    const Model model = locateModel(sourceBeside(named).value_or(named), progress);
    OpenModel opened = withTree(model, openRunnable(model.file));
    opened.model.named = named;
    if (carriesPlan)
        opened.carried = planCarriedBy(named, *opened.tree, opened.notes);
    return opened;
}

} // namespace halfwise
