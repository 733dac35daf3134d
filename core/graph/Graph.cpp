#include "core/graph/Graph.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/graph/TraceReader.h"

#include <set>

namespace halfwise {

HALFWISE_JSON_READER(Variant, ("autocast", autocast), ("rules", rules), ("traces", traces))
// Only a batch that was added after the capture has these keys.
HALFWISE_JSON_READER(Batch, ("forms", candidates, Defaulted), ("has_loss", hasLoss, Defaulted))

namespace {

const std::string kOtherBatches = "halfwise/batches.json";

void readTraces(const Pt2Archive& archive, Graph& graph)
{
    const Json& manifest = *archive.manifest();
    const std::size_t first = graph.traces.size();
    std::set<std::string> files;
    for (const Json& trace : manifest.at("traces")) {
        if (!files.insert(trace.at("file").get<std::string>()).second) // a small file could fill any memory so
            throw badInput("it lists one trace twice");
        graph.traces.push_back(readCapturedTrace(archive, *graph.tree, trace));
    }
    for (const Json& entry : manifest.at("variants")) {
        Variant& variant = graph.variants.emplace_back(entry.get<Variant>());
        variant.cudaRules = entry.at("device") == "cuda";
        for (std::optional<std::size_t>& trace : variant.traces)
            trace = trace ? std::optional(first + *trace) : std::nullopt;
    }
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
}

void readCapture(const Pt2Archive& archive, Graph& graph)
{
    readTraces(archive, graph);
    for (const Json& entry : archive.manifest()->at("forms")) {
        Form& form = graph.forms.emplace_back();
        form.stored = entry.at("stored").get<std::size_t>();
        for (const DType dtype : kPlanDTypes) {
            if (const auto trace = entry.find(dtypeName(dtype)); trace != entry.end())
                form.byDType[dtype] = trace->get<std::size_t>();
        }
    }
    readBatches(archive, *archive.manifest(), graph);
    archive.manifest()->at("training_notes").get_to(graph.trainingNotes);
}

void readPlainExport(const Pt2Archive& archive, Graph& graph)
{
    graph.traces.push_back(readPlainTrace(archive, *graph.tree));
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

/// Gives each module call a key that is the same in all traces. A call is identified by its caller, its module, and how
/// often that caller has called the module before.
void assignCallKeys(std::vector<Trace>& traces)
{
    std::map<std::tuple<std::size_t, std::size_t, std::size_t>, std::size_t> keys;
    for (Trace& trace : traces) {
        std::map<std::pair<std::size_t, std::size_t>, std::size_t> earlier;
        for (std::size_t index = 1; index < trace.calls.size(); ++index) {
            Call& call = trace.calls[index];
            const std::size_t caller = trace.calls[call.parent].key;
            call.key = keys.try_emplace({caller, call.module, earlier[{caller, call.module}]++}, keys.size() + 1)
                           .first->second;
        }
    }
}

void checkIndices(const Graph& graph)
{
    if (graph.batches.empty())
        throw badInput("it holds no batch");
    for (std::size_t index = 0; index < graph.batches.size(); ++index) {
        const Batch& batch = graph.batches[index];
        std::vector<std::optional<std::size_t>> traces;
        for (const std::size_t form : batch.candidates.empty() ? std::vector{batch.form} : batch.candidates) {
            traces.emplace_back(graph.forms.at(form).stored);
            traces.insert(traces.end(), graph.forms[form].byDType.begin(), graph.forms[form].byDType.end());
            for (const Variant& variant : graph.variants)
                traces.push_back(variant.traces.at(variant.rules ? index : form));
        }
        for (const auto& trace : traces) {
            if (trace && graph.traces.at(*trace).inputCount != batch.inputs.size())
                throw badInput("a batch does not fit its trace");
        }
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

Graph Graph::load(const std::filesystem::path& path, const std::vector<std::string>& supplements)
{
    const std::shared_ptr<const Checkpoint> checkpoint = openRunnable(path);
    Graph graph;
    graph.tree = std::make_shared<const ModuleTree>(checkpoint);
    const Pt2Archive archive(checkpoint->file);
    try {
        if (archive.manifest())
            readCapture(archive, graph);
        else
            readPlainExport(archive, graph);
        if (archive.contains(kOtherBatches))
            readBatches(archive, archive.readJson(kOtherBatches), graph);
        if (!archive.manifest())
            graph.notes.emplace_back(
                "This is a plain torch.export file, traced in one dtype. The dtypes that its code names "
                "are assumed to follow the module. Capture the model with Halfwise to be sure.");
        for (const std::string& file : supplements) {
            const Pt2Archive supplement(std::make_shared<const MappedFile>(file));
            if (!supplement.manifest())
                throw badInput("{} holds no traces", file);
            readTraces(supplement, graph);
        }
        checkIndices(graph);
    } catch (const ChecksumMismatch&) {
        throw;
    } catch (const Error& error) {
        const bool isSentence = std::string_view(error.what()).ends_with('.');
        throw Error(error.kind(),
                    fmt::format("The graph in {} cannot be run: {}{}", printable(path.string()), error.what(),
                                isSentence ? "" : ". Capture the model again with Halfwise."));
    } catch (const std::bad_alloc&) {
        throw;
    } catch (const std::exception& error) {
        throw badInput("The graph in {} is damaged: {}. Capture it again.", path.string(), jsonProblem(error));
    }
    assignCallKeys(graph.traces);
    return graph;
}

void Graph::verify(const Progress& progress) const
{
    for (const StoredTensor& tensor : tree->tensors()) {
        progress.throwIfCancelled();
        tensor.data.verify();
    }
    for (const Trace& trace : traces)
        std::ranges::for_each(trace.constants, &TensorData::verify);
    for (const Batch& batch : batches)
        std::ranges::for_each(batch.inputs, &TensorData::verify, &BatchInput::data);
}

VariantChoice Graph::variantsFor(std::size_t batch, const Plan& plan, bool cudaRules) const
{
    VariantChoice choice;
    for (const Variant& variant : variants) {
        const std::optional<std::size_t> trace = variant.traces[variant.rules ? batch : batches[batch].form];
        const bool ownDevice = !plan.autocast || variant.cudaRules == cudaRules;
        if (!trace || variant.autocast != plan.autocast)
            continue;
        if (variant.rules == plan.rules && ownDevice) {
            choice.wholePlan = trace;
        } else if (!variant.rules && (ownDevice || !choice.autocast)) {
            choice.autocast = trace;
            choice.autocastIsOtherDevices = !ownDevice;
        }
    }
    return choice;
}

} // namespace halfwise
