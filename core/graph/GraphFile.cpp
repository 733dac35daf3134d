// Reads a `Graph` from a .pt2 file.

#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/graph/Graph.h"
#include "core/graph/TraceReader.h"

#include <set>

namespace halfwise {

HALFWISE_JSON_READER(Variant, ("autocast", autocast), ("traces", traces))
HALFWISE_JSON_READER(Recording, ("traces", traces, Defaulted), ("outputs", outputs, Defaulted),
                     ("has_outputs", hasOutputs, Defaulted), ("general", isGeneral, Defaulted),
                     ("device", device, Defaulted), ("exact", exact, Defaulted), ("failure", failure, Defaulted),
                     ("obstacle", obstacle, Defaulted), ("torch", torchVersion, Defaulted))
// Only a batch that was added after the capture has these keys.
HALFWISE_JSON_READER(Batch, ("forms", candidates, Defaulted), ("has_loss", hasLoss, Defaulted))

namespace {

const std::string kOtherBatches = "halfwise/batches.json";

/// Gives each module call a key that is the same in all traces.
void assignCallKeys(Trace& trace, Graph& graph)
{
    std::map<std::pair<std::size_t, std::size_t>, std::size_t> earlier;
    for (std::size_t index = 1; index < trace.calls.size(); ++index) {
        Call& call = trace.calls[index];
        const std::size_t caller = trace.calls[call.parent].key;
        const std::tuple identity{caller, call.module, earlier[{caller, call.module}]++};
        call.key = graph.callKeys.try_emplace(identity, graph.callKeys.size() + 1).first->second;
    }
}

/// Adds the traces of a capture or a supplement with the forms and variants that list them, and returns its recordings.
std::vector<Recording> readTraces(const Pt2Archive& archive, Graph& graph, const Progress& progress)
{
    const Json& manifest = *archive.manifest();
    const std::size_t first = graph.traces.size();
    std::set<std::string> files;
    for (const Json& trace : manifest.at("traces")) {
        progress.report(static_cast<double>(files.size()) / static_cast<double>(manifest["traces"].size()),
                        "Reading the graph");
        if (!files.insert(trace.at("file").get<std::string>()).second) // a small file could fill any memory so
            throw badInput("it lists one trace twice");
        assignCallKeys(graph.traces.emplace_back(readCapturedTrace(archive, *graph.tree, trace)), graph);
    }
    for (const Json& entry : manifest.at("variants")) {
        Variant& variant = graph.variants.emplace_back(entry.get<Variant>());
        variant.cudaRules = entry.at("device") == "cuda";
        for (std::optional<std::size_t>& trace : variant.traces)
            trace = trace ? std::optional(first + *trace) : std::nullopt;
    }
    for (std::size_t index = 0; const Json& entry : manifest.at("forms")) {
        Form& form = first == 0 ? graph.forms.emplace_back(Form{entry.at("stored")}) : graph.forms.at(index++);
        for (const DType dtype : kPlanDTypes) {
            if (const auto trace = entry.find(dtypeName(dtype)); trace != entry.end())
                form.byDType[dtype] = first + trace->get<std::size_t>();
        }
        for (const Json& trace : entry.value("mixed", Json::array()))
            form.mixed.push_back(first + trace.get<std::size_t>());
    }
    auto recordings = manifest.value("recordings", Json::array()).get<std::vector<Recording>>();
    for (Recording& recording : recordings) {
        for (std::size_t& trace : recording.traces)
            trace += first;
    }
    return recordings;
}

void readBatches(const Pt2Archive& archive, const Json& description, Graph& graph)
{
    graph.batches.clear();
    for (const Json& entry : description.at("batches")) {
        Batch& batch = graph.batches.emplace_back(entry.get<Batch>());
        batch.form = batch.candidates.empty() ? entry.at("form").get<std::size_t>() : batch.candidates[0];
        for (const Json& input : entry.at("inputs"))
            batch.inputs.push_back(
                {input.at("name").is_null() ? "" : input["name"], archive.readCapturedTensor(input)});
    }
    description.at("notes").get_to(graph.notes);
    graph.samples = description.value("samples", Json()).get<std::optional<SampleChoice>>();
}

void readCapture(const Pt2Archive& archive, Graph& graph, const Progress& progress)
{
    graph.recordings = readTraces(archive, graph, progress);
    readBatches(archive, *archive.manifest(), graph);
    archive.manifest()->at("training_notes").get_to(graph.trainingNotes);
}

void readPlainExport(const Pt2Archive& archive, Graph& graph)
{
    assignCallKeys(graph.traces.emplace_back(readPlainTrace(archive, *graph.tree)), graph);
    graph.forms.emplace_back();

    std::vector<TensorData> samples = archive.readSampleInputs();
    if (samples.size() != graph.traces[0].inputCount)
        throw badInput("it holds {} sample inputs, and takes {}", samples.size(), graph.traces[0].inputCount);
    Batch& batch = graph.batches.emplace_back();
    for (const Json& spec : archive.program()["graph_module"]["signature"]["input_specs"]) {
        if (spec.contains("user_input") && spec["user_input"]["arg"].contains("as_tensor"))
            batch.inputs.push_back({spec["user_input"]["arg"]["as_tensor"]["name"], samples[batch.inputs.size()]});
    }
}

void checkIndices(const Graph& graph, const std::vector<Recording>& recordings)
{
    if (graph.batches.empty())
        throw badInput("it holds no batch");
    for (std::size_t index = 0; index < graph.batches.size(); ++index) {
        const Batch& batch = graph.batches[index];
        std::vector<std::optional<std::size_t>> traces;
        for (const std::size_t form : batch.candidates.empty() ? std::vector{batch.form} : batch.candidates) {
            traces.emplace_back(graph.forms.at(form).stored);
            traces.insert(traces.end(), graph.forms[form].byDType.begin(), graph.forms[form].byDType.end());
            traces.insert(traces.end(), graph.forms[form].mixed.begin(), graph.forms[form].mixed.end());
            for (const Variant& variant : graph.variants)
                traces.push_back(variant.traces.at(form));
        }
        for (const Recording& recording : recordings) {
            if (recording.traces.size() != recording.outputs.size())
                throw badInput("a recording does not fit its batches");
            if (!recording.traces.empty())
                traces.emplace_back(recording.traces.at(index));
        }
        for (const auto& trace : traces) {
            if (trace && graph.traces.at(*trace).inputCount != batch.inputs.size())
                throw badInput("a batch does not fit its trace");
        }
    }
}

/// Calls `read`, and words its failure as one of the graph in `path`.
void explainingFailure(const std::filesystem::path& path, const std::function<void()>& read)
{
    try {
        read();
    } catch (const ChecksumMismatch&) {
        throw;
    } catch (const Error& error) {
        if (error.kind() == Error::Kind::Cancelled)
            throw;
        const bool isSentence = std::string_view(error.what()).ends_with('.');
        throw Error(error.kind(),
                    fmt::format("The graph in {} cannot be run: {}{}", printable(path.string()), error.what(),
                                isSentence ? "" : ". Capture the model again with Halfwise."));
    } catch (const std::bad_alloc&) {
        throw;
    } catch (const std::exception& error) {
        throw badInput("The graph in {} is damaged: {}. Capture it again.", path.string(), jsonProblem(error));
    }
}

} // namespace

std::shared_ptr<const Checkpoint> openRunnable(const std::filesystem::path& path)
{
    std::shared_ptr<const Checkpoint> checkpoint = openCheckpoint(path);
    if (!checkpoint->hasGraph && checkpoint->format == &formatNamed("pt2"))
        throw Error(Error::Kind::BadInput, checkpoint->notes.at(0));
    if (!checkpoint->hasGraph)
        throw badInput("{} holds weights but no forward pass, and no config.json lies beside it. Name the model that "
                       "they belong to, as a Hugging Face id, timm:NAME, file.py:function or a .pt2 graph: halfwise "
                       "run MODEL --weights {}",
                       path.string(), shellWord(path.string()));
    return checkpoint;
}

std::optional<std::string> whyGraphCannotRun(const Checkpoint& checkpoint)
{
    try {
        if (checkpoint.hasGraph && !Pt2Archive(checkpoint.file).manifest())
            Graph::load(checkpoint.file->path());
    } catch (const ChecksumMismatch&) {
        throw;
    } catch (const Error& error) {
        return error.what();
    }
    return std::nullopt;
}

Graph Graph::load(const std::filesystem::path& path, const Progress& progress)
{
    const std::shared_ptr<const Checkpoint> checkpoint = openRunnable(path);
    Graph graph;
    graph.tree = std::make_shared<const ModuleTree>(checkpoint);
    const Pt2Archive archive(checkpoint->file);
    explainingFailure(path, [&] {
        if (archive.manifest())
            readCapture(archive, graph, progress);
        else
            readPlainExport(archive, graph);
        if (archive.contains(kOtherBatches)) {
            readBatches(archive, archive.readJson(kOtherBatches), graph);
            graph.recordings.clear();
        }
        if (!archive.manifest())
            graph.notes.emplace_back(
                "This is a plain torch.export file, traced in one dtype. The dtypes that its code names "
                "are assumed to follow the module. Capture the model with Halfwise to be sure.");
        checkIndices(graph, graph.recordings);
    });
    return graph;
}

std::optional<Recording> Graph::supplement(const std::filesystem::path& path)
{
    std::vector<Recording> added;
    explainingFailure(path, [&] {
        const Pt2Archive archive(std::make_shared<const MappedFile>(path));
        if (!archive.manifest())
            throw badInput("it holds no traces");
        added = readTraces(archive, *this, {});
        checkIndices(*this, added);
    });
    return added.empty() ? std::nullopt : std::optional(added[0]);
}

} // namespace halfwise
