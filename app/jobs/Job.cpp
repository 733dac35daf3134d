#include "app/jobs/Job.h"

namespace halfwise {

Engine& JobInput::engineIn(Engines& engines) const
{
    // A tree has no file if only a server has the model, and that server's engine checks for itself.
    if (const auto& file = tree->checkpoint().file; file && FileStamp::of(file->path()) != file->stamp())
        throw badInput("{} has changed or gone since it was opened. Save the plan, and open the model again.",
                       file->path().string());
    return engines.of(model);
}

} // namespace halfwise
