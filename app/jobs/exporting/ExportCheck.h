#pragma once

#include "app/jobs/Job.h"
#include "app/sources/ScratchFile.h"
#include "core/export/Loader.h"

namespace halfwise {

/// What came of loading an export in a fresh process, in the way that its `Loader` says.
struct LoadingReport {
    std::optional<bool> passed;  ///< True if the loaded export gives what the run gave. Empty if it was not compared.
    std::optional<double> error; ///< The relative L2 distance of its outputs from the run's.
    std::optional<std::uint64_t> bytes; ///< The size of the loaded model's tensors.
    std::optional<double> plainError;   ///< As `error`, for a folder that its library loads with no plan.
    std::optional<std::uint64_t> plainBytes;
    std::string autoClass;          ///< The Auto class that loaded a folder of transformers.
    std::vector<std::string> notes; ///< Sentences for the user on all of that.

    /// Returns the report of an export that cannot be checked. `reason` is a clause that follows "since".
    static LoadingReport unverified(std::string_view reason);
};
HALFWISE_DECLARE_JSON(LoadingReport);

/// Checks an export against the live model. A failure of the check itself only leaves the export unverified.
class ExportCheck
{
public:
    /// Has the live model's outputs under the plan saved. That precedes the export, which may replace the model's
    /// files.
    ExportCheck(const JobInput& input, const RunSettings& settings, const Loader& loader, const Progress& progress);

    /// Loads the written export in a fresh Python process, and compares its outputs with the saved ones.
    LoadingReport load(const Loader& loader, const std::filesystem::path& path, const Progress& progress) const;
    /// Does the same for a folder whose files, given by name, lie at other paths. Throws if it loads wrongly.
    LoadingReport loadStaged(const Loader& loader, const std::map<std::string, std::filesystem::path>& files,
                             const Progress& progress) const;

private:
    OrderedJson request(std::string_view type, const Loader& loader, const std::filesystem::path& path) const;

    ScratchFile m_expected;
    Model m_model;
    bool m_isExact;
    std::string m_obstacle; ///< Why the live model gave no outputs, or empty.
};

} // namespace halfwise
