#include "app/jobs/DiffJob.h"

#include "core/checkpoint/Checkpoint.h"

namespace halfwise {

CheckpointDiff diffJob(const std::filesystem::path& first, const std::filesystem::path& second,
                       const Progress& progress)
{
    progress.report(-1, "Opening the checkpoints");
    const std::shared_ptr<const Checkpoint> original = openCheckpoint(first);
    progress.throwIfCancelled();
    return diffCheckpoints(original, openCheckpoint(second), progress);
}

} // namespace halfwise
