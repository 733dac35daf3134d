#pragma once

#include "app/client/Cache.h"
#include "app/client/PythonJobs.h"

#include <filesystem>

namespace halfwise {

/// Where a remote engine has opened a model.
struct Server {
    std::string command; ///< that starts the engine
    std::string host;
    std::string stamp;       ///< tells that version of the model's file from any other
    bool sharesFile = false; ///< this machine has it under the same path
};

/// A model that is ready to be opened.
struct Model {
    std::filesystem::path file;
    /// What `file` was captured from, if the user named that. Only then can the live model be asked again.
    std::optional<CaptureRequest> source;
    std::string weights; ///< the checkpoint that the request or its source named, if any
    /// With one, the paths above are the server's, and the model runs there.
    std::optional<Server> server;
    std::optional<CaptureRequest> named;   ///< as the user did, by which another engine can look for it
    std::vector<CacheEntry::Pointer> held; ///< keeps its files in the cache
    std::vector<std::string> readFiles;    ///< those that a Python source opened or imported

    /// Throws unless there is a live model for the `work`, such as "Verifying".
    void requireSource(std::string_view work) const;
    /// Whether this machine can read the values of its tensors.
    bool hasWeightsHere() const { return !server || server->sharesFile; }
};

/// Whether a MODEL names something to capture, and not a checkpoint file.
bool isSource(const std::string& model);

/// For a file of weights, or a config.json itself: the folder as their source, if a configuration lies in it.
std::optional<CaptureRequest> sourceBeside(const CaptureRequest& request);

/// With the folder of its component in the place of a pipeline's. Throws if the pipeline has no such component.
CaptureRequest withinPipeline(CaptureRequest request);

/// Has the Python bridge load the source and capture it, with the traces that autocast and other sizes need.
/// With `linksWeights`, those of a hub model stay in its checkpoint, as they do for the captures in the cache.
void captureTo(const CaptureRequest& request, const std::filesystem::path& output, const Progress& progress,
               bool linksWeights = false);

/// The file behind a MODEL: itself, or one in the cache, which is made if need be. That is a capture of a source, or a
/// copy of a graph with other weights or inputs. A user's Python file is captured every time, since nothing tells what
/// it reads.
Model locateModel(const CaptureRequest& request, const Progress& progress);

/// Where further traces of a cached capture are kept. They go with the capture.
std::filesystem::path supplementPath(const Model& model, const std::string& key);

} // namespace halfwise
