#pragma once

#include "core/graph/Graph.h"

namespace halfwise {

HALFWISE_DECLARE_JSON(Plan);

/// The passes that a job wants from the live model in Python.
struct RecordingRequest {
    Plan plan;
    /// If set, `plan` is all in this dtype, and its traces go into the graph's forms, to be merged with others.
    std::optional<DType> dtype;
    std::string device = "cpu";
    bool exact = false;
    bool isGeneral = false;    ///< True if the traces must also hold for other inputs and weights, as in training.
    bool needsOutputs = false; ///< True if the passes must compute their outputs, to which a replay is compared.
    int threads = 1;           ///< The number of threads, which decides the order in which kernels add.
    bool mustBeNew = false;    ///< True if a supplement from the cache will not do.
};
HALFWISE_DECLARE_JSON(RecordingRequest);

/// A file of further traces for a capture.
struct Supplement {
    std::string path;
    bool isNew = false; ///< True if Python has just written it, and false if it was in the cache.
};
HALFWISE_DECLARE_JSON(Supplement);

/// Adds recordings of a capture's source to its graph as jobs need them, and keeps them for later jobs.
class LiveModel
{
public:
    /// Returns the supplement for a request. It blocks while Python records.
    using Recorder = std::function<Supplement(const RecordingRequest&)>;

    /// The graph must outlive this object.
    LiveModel(Graph& graph, Recorder recorder);

    /// Returns a recording for the request, from which the plan's programs are linked from now on.
    Recording record(RecordingRequest request);
    /// Returns true if `record` would not have to wait for a supplement.
    bool has(const RecordingRequest& request) const { return find(request) != nullptr; }
    /// Gives the graph's forms their traces in a dtype, unless that has been done or tried before.
    void recordInDType(DType dtype, int threads);
    /// Returns how many supplements the graph has got, each of which stays in memory.
    std::size_t supplementCount() const { return m_recordings.size(); }

private:
    /// Returns the empty plan in place of one that changes nothing, so that the two share their recordings.
    Plan simplest(const Plan& plan) const;
    const Recording* find(const RecordingRequest& request) const;

    Graph& m_graph;
    Recorder m_recorder;
    std::vector<Recording> m_recordings;
    std::set<DType> m_dtypes;
};

} // namespace halfwise
