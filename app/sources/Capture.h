#pragma once

#include "app/sources/Cache.h"
#include "app/sources/CaptureRequest.h"
#include "core/base/Progress.h"

#include <filesystem>

namespace halfwise {

class PythonProcess;

/// The machine on which a remote engine has opened a model.
struct Server {
    std::string command; ///< The shell command that starts the engine.
    std::string host;
    std::string stamp;       ///< The size and modification time that the model's file had when it was opened.
    bool sharesFile = false; ///< True if this machine has the same file under the same path.
    /// The model's `traceOutlineOf`, if this machine lacks the file and its `Engines` fetch traces. Otherwise null.
    std::shared_ptr<const Json> trace;
    std::string traceFailure; ///< Why the server could not give `trace`, or empty.
};

/// The capture or checkpoint file of a PyTorch model, with its origin and the machine that holds it.
struct Model {
    std::filesystem::path file;
    /// The code or hub id that the model was captured from. Absent if the user opened a checkpoint or a .pt2 file.
    std::optional<CaptureRequest> source;
    std::string weights; ///< The checkpoint that the user or the model's code named for its weights, or empty.
    /// The server whose engine opened the model, if any. `file`, `source` and `weights` are then paths on that server.
    std::optional<Server> server;
    std::optional<CaptureRequest> named;   ///< The model as the user named it, by which another engine can find it.
    std::vector<CacheEntry::Pointer> held; ///< Locks that keep the model's files from being removed from the cache.
    std::vector<std::string> readFiles;    ///< The files that Python opened or imported for the model.
    /// The process that holds the live model, for a model with a `source` on this machine. Only jobs use it.
    std::shared_ptr<PythonProcess> python;
    bool isCpuSnapshot = false; ///< True for the snapshot of a watched program that ran on a CPU.

    /// Throws unless the model was built from code or a hub id. `work` begins the error message, as in "Verifying".
    void requireSource(std::string_view work) const;
    /// Returns true if this machine can read the values of the model's tensors.
    bool hasWeightsHere() const { return !server || server->sharesFile; }
    /// Returns the command that starts the model's engine, which is empty for the engine on this machine.
    std::string engineCommand() const { return server ? server->command : ""; }
    /// Returns the MODEL and the options that name this model in a shell command on the machine that has it.
    std::string shellArguments() const { return source.value_or(CaptureRequest{file}).shellArguments(); }
};

/// Returns true if a MODEL argument names code or a hub model to capture, and false if it names a checkpoint file.
bool isSource(const std::string& model);

/// Returns true if --data is no path, and reads as OWNER/NAME or OWNER/NAME:CONFIG.
bool namesHubData(const CaptureRequest& request);

/// Throws if the request has a revision that is malformed, or that is for anything other than a hub model.
void checkRevision(const CaptureRequest& request);

/// If the request names a weights file or a config.json in a folder that has a model's configuration, returns the
/// request with that folder as its source.
std::optional<CaptureRequest> sourceBeside(const CaptureRequest& request);

/// Returns the request with its component's folder in place of the diffusers pipeline. Throws if the pipeline has no
/// such component.
CaptureRequest withinPipeline(CaptureRequest request);

/// Has Python load the source and write its capture, with the traces that autocast and other batch sizes need. With
/// `linksWeights`, a hub model's weights stay in its checkpoint, as they do for the captures in the cache.
void captureTo(const CaptureRequest& request, const std::filesystem::path& output, const Progress& progress,
               bool linksWeights = false);

/// Finds or makes the file behind a MODEL: the named file itself, a cached capture of a source, or a cached copy of a
/// capture with other weights or inputs. A user's Python file is captured every time, since it may read anything.
Model locateModel(const CaptureRequest& request, const Progress& progress);

/// Returns the path for a file of extra traces of a cached capture. It lies in the same cache entry as the capture.
std::filesystem::path supplementPath(const Model& model, const std::string& key);

} // namespace halfwise
