#include "app/jobs/exporting/ExportCheck.h"

#include "app/process/PythonProcess.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"

#include <fmt/format.h>

namespace halfwise {

HALFWISE_JSON(LoadingReport, ("verified", passed), ("error", error), ("loaded_bytes", bytes),
              ("plain_error", plainError), ("plain_loaded_bytes", plainBytes), ("auto_class", autoClass),
              ("notes", notes))

LoadingReport LoadingReport::unverified(std::string_view reason)
{
    std::string_view line = firstLineOf(reason);
    line.remove_suffix(line.ends_with('.') ? 1 : 0);
    return {.notes = {fmt::format("The export is unverified, since {}.", line)}};
}

ExportCheck::ExportCheck(const JobInput& input, const RunSettings& settings, const Loader& loader,
                         const Progress& progress)
    : m_model(input.model), m_isExact(settings.exact)
{
    OrderedJson job = request("save_outputs", loader, {});
    job["plan"] = input.plan.forwardPart().toJson();
    try {
        const std::shared_ptr<PythonProcess> python =
            m_model.python ? m_model.python : std::make_shared<PythonProcess>();
        python->warmUp(request("load", loader, {}));
        PythonProcess::startSpare(m_model.source.value().python); // the fresh process imports PyTorch meanwhile
        python->ask(job, progress);
    } catch (const Error& error) {
        progress.throwIfCancelled();
        m_obstacle = fmt::format("the live model did not run: {}", error.what());
    }
}

LoadingReport ExportCheck::load(const Loader& loader, const std::filesystem::path& path, const Progress& progress) const
{
    if (!m_obstacle.empty())
        return LoadingReport::unverified(m_obstacle);
    try {
        return askPython(request("check_export", loader, path), progress).get<LoadingReport>();
    } catch (const Error& error) { // the export is on the disk by now, so a cancellation must not say otherwise
        return LoadingReport::unverified(error.kind() == Error::Kind::Cancelled
                                             ? "its check was cancelled"
                                             : fmt::format("its check did not end: {}", error.what()));
    }
}

LoadingReport ExportCheck::loadStaged(const Loader& loader, const std::map<std::string, std::filesystem::path>& files,
                                      const Progress& progress) const
{
    const ScratchFile folder("export");
    for (const auto& [name, path] : files) {
        std::filesystem::create_directories((folder.path() / name).parent_path());
        std::filesystem::create_symlink(path, folder.path() / name);
    }
    LoadingReport report = load(loader, folder.path(), progress);
    progress.throwIfCancelled();
    if (report.passed == false)
        throw badInput("Nothing was written, since plain transformers would not load this model rightly with these "
                       "formats.\n{}",
                       fmt::format("{}", fmt::join(report.notes, "\n")).c_str());
    return report;
}

OrderedJson ExportCheck::request(std::string_view type, const Loader& loader, const std::filesystem::path& path) const
{
    OrderedJson job = m_model.source.value().pythonRequest(type, path);
    job.update({{"capture", m_model.file.string()},
                {"expected", std::filesystem::absolute(m_expected.path()).replace_extension(".pt").string()},
                {"loader", loader.key()},
                {"exact", m_isExact}});
    return job;
}

} // namespace halfwise
