#pragma once

#include "app/gui/controllers/opening/RecordController.h"
#include "app/gui/controllers/running/WatchProcess.h"

namespace halfwise {

/// Runs the user's script under the probe, and shows its record as it grows. `watchJob` takes over the signals of its
/// process, so it runs in a child, as `halfwise watch`.
class WatchController : public Controller
{
    Q_OBJECT

public:
    WatchController(const Context& context, RecordController& records) : Controller(context), m_records(records) {}

    /// Starts the script in its own folder. The record, the snapshot and a log of the script's output go beside it.
    /// Cancelling stops the script, and keeps them.
    void watch(const WatchedScript& script) { start(script, std::nullopt); }
    /// Offers to run the script again under the current plan, if this record is of the script that was watched last.
    /// Returns false otherwise.
    bool offerToWatchAgain(const std::string& record);

private:
    void start(const WatchedScript& script, const std::optional<JobInput>& planned);
    /// Says that the script has run to its end under a plan, and offers the code that applies that plan.
    void reportHeldPlan(std::size_t steps, const QString& planFile);

    RecordController& m_records;
    WatchedScript m_script;
    std::string m_record; ///< The path of the record of `m_script`, once that has ended.
};

} // namespace halfwise
