#include "core/checkpoint/pt2/Pt2Archive.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/checkpoint/Limits.h"
#include "core/checkpoint/ModelFolder.h"
#include "core/checkpoint/pt2/LinkedEntries.h"
#include "core/checkpoint/torch/TorchSave.h"

#include <algorithm>
#include <sstream>

namespace halfwise {
namespace {

constexpr std::string_view kModels = "models/";
const std::string kManifest = "halfwise/capture.json";

std::vector<std::int64_t> plainIntegers(const Json& symbolic)
{
    std::vector<std::int64_t> values;
    for (const Json& value : symbolic)
        values.push_back(value.at("as_int").get<std::int64_t>());
    return values;
}

void collectModuleTypes(const Json& graph, std::map<std::string, std::string>& types)
{
    for (const Json& node : graph.at("nodes")) {
        for (const ModuleFrame& frame : Pt2Archive::moduleStack(node))
            types.emplace(frame.path, frame.type);
        for (const Json& input : node.at("inputs")) {
            if (input.at("arg").contains("as_graph"))
                collectModuleTypes(input["arg"]["as_graph"].at("graph"), types);
        }
    }
}

void addInput(Checkpoint& checkpoint, const std::string& name, DType dtype)
{
    if (isPlanDType(dtype) && std::count(checkpoint.inputs.begin(), checkpoint.inputs.end(), name) == 0)
        checkpoint.inputs.push_back(name);
}

} // namespace

HALFWISE_JSON_READER(StoredModule, ("path", path), ("type", type), ("same_as", sameAs), ("linear", isLinear, Defaulted))

Pt2Archive::Pt2Archive(const std::shared_ptr<const MappedFile>& file)
    : Pt2Archive(ZipArchive({file->bytes(), file}, file->path().string()).rootFolder())
{
}

Pt2Archive::Pt2Archive(std::shared_ptr<const ZipArchive> zip)
    : m_zip(std::move(zip)), m_name(m_zip->subject()), m_payloads(std::make_unique<Json>(Json::object()))
{
    const std::string program = m_zip->find(std::string(kModels), ".json");
    if (program.empty() && !m_zip->contains(kManifest))
        throw badInput("{} holds no program from torch.export.save of PyTorch 2.11 or later.", m_name);
    try {
        // A capture need not have a program of its own, and a supplement has no weights either.
        if (!program.empty() || !m_zip->find("data/weights/", ".json").empty()) {
            m_model = program.empty() ? "model" : program.substr(kModels.size(), program.rfind('.') - kModels.size());
            readPayloadTable("weights");
            readPayloadTable("constants");
        }
        if (m_zip->contains(kManifest)) {
            m_manifest = std::make_unique<Json>(readJson(kManifest));
            if (const std::int64_t version = m_manifest->at("halfwise_capture").get<std::int64_t>();
                version > kCaptureVersion)
                throw badInput("{} is a capture of version {}, and this Halfwise reads up to {}. Update Halfwise.",
                               m_name, version, kCaptureVersion);
        }
    } catch (const Json::exception& error) {
        throw badInput("{} is damaged: {}. Capture it again.", m_name, jsonProblem(error));
    }
    m_links = std::make_unique<const LinkedEntries>(*m_zip);
}

Pt2Archive::~Pt2Archive() = default;

void Pt2Archive::readPayloadTable(const std::string& folder)
{
    const std::string entry = fmt::format("data/{0}/{1}_{0}_config.json", folder, m_model);
    if (!m_zip->contains(entry))
        throw badInput("{} has no table of its {}. Export it again with PyTorch 2.11 or later.", m_name, folder);
    Json table = readJson(entry);
    for (const auto& [name, payload] : table.at("config").items()) {
        payload["path_name"] = fmt::format("data/{}/{}", folder, payload.at("path_name").get<std::string>());
        (*m_payloads)[name] = std::move(payload);
    }
}

Storage Pt2Archive::readValues(const std::string& entry) const
{
    if (const SharedBytes* linked = m_links->find(entry))
        return *linked;
    const Storage stored = m_zip->storage(entry);
    return stored.inflate ? stored.whole() : stored; // the engine needs a tensor's own strides, which inflating loses
}

Json Pt2Archive::readJson(const std::string& entry) const
{
    return parseJson(asText(m_zip->read(entry, kMaxProgramBytes).bytes), fmt::format("'{}' in {}", entry, m_name));
}

const Json& Pt2Archive::program() const
{
    if (!m_program)
        m_program = std::make_unique<Json>(readJson(fmt::format("{}{}.json", kModels, m_model)));
    return *m_program;
}

TensorData Pt2Archive::readCapturedTensor(const Json& description) const
{
    const std::string subject = fmt::format("{}: '{}'", m_name, description.at("file").get<std::string>());
    const auto dtype = dtypeFromName(description.at("dtype").get<std::string>());
    if (!dtype || bitWidth(*dtype) < 8)
        throw badInput("{} is {}, which the engine cannot run. Capture the model with its weights dequantised.",
                       subject, description["dtype"].dump());
    return TensorData::within(readValues(description["file"]), *dtype, description.at("shape"),
                              description.at("strides"), 0, subject);
}

TensorData Pt2Archive::readPayload(const std::string& name) const
{
    const std::string subject = fmt::format("{}: tensor '{}'", m_name, name);
    const auto payload = m_payloads->find(name);
    if (payload == m_payloads->end())
        throw badInput("{} has no stored values, so the file is damaged.", subject);
    if (payload->value("use_pickle", false))
        throw badInput("{} is a tensor subclass, which the engine cannot compute with. Export plain tensors.", subject);
    return tensorIn(readValues(payload->at("path_name")), payload->at("tensor_meta"), subject);
}

TensorData Pt2Archive::tensorIn(const Storage& storage, const Json& meta, std::string_view subject)
{
    return TensorData::within(storage, dtypeOfScalarType(meta.at("dtype")), plainIntegers(meta.at("sizes")),
                              plainIntegers(meta.at("strides")),
                              meta.at("storage_offset").at("as_int").get<std::int64_t>(), subject);
}

void Pt2Archive::findTies(std::vector<StoredTensor>& tensors)
{
    std::map<const std::byte*, std::size_t> firstAt;
    for (std::size_t index = 0; index < tensors.size(); ++index) {
        const TensorData& data = tensors[index].data;
        const std::size_t first = firstAt.emplace(data.bytes.data(), index).first->second;
        const TensorData& other = tensors[first].data;
        if (first != index && !data.bytes.empty() && data.dtype == other.dtype && data.shape == other.shape &&
            data.strides == other.strides)
            tensors[index].tiedTo = first;
    }
}

std::vector<TensorData> Pt2Archive::readSampleInputs() const
{
    const std::string entry = fmt::format("data/sample_inputs/{}.pt", m_model);
    const SharedBytes content = m_zip->contains(entry) ? m_zip->read(entry) : SharedBytes();
    if (content.bytes.empty())
        return {};
    return readSavedTensors(content, "The sample input of " + m_name);
}

DType Pt2Archive::dtypeOfScalarType(const Json& code)
{
    static const std::map<std::int64_t, DType> known{
        {1, DType::UInt8},        {2, DType::Int8},         {3, DType::Int16},       {4, DType::Int32},
        {5, DType::Int64},        {6, DType::Fp16},         {7, DType::Fp32},        {8, DType::Fp64},
        {9, DType::Complex32},    {10, DType::Complex64},   {11, DType::Complex128}, {12, DType::Bool},
        {13, DType::Bf16},        {28, DType::UInt16},      {29, DType::Fp8E4M3},    {30, DType::Fp8E5M2},
        {31, DType::Fp8E4M3Fnuz}, {32, DType::Fp8E5M2Fnuz}, {33, DType::Fp8E8M0},    {34, DType::UInt32},
        {35, DType::UInt64}};
    const auto found = known.find(code.get<std::int64_t>());
    if (found == known.end())
        throw badInput("The archive uses dtype number {} of torch.export, which Halfwise does not know. Export the "
                       "model with its weights dequantised.",
                       code.dump());
    return found->second;
}

std::vector<ModuleFrame> Pt2Archive::moduleStack(const Json& node)
{
    std::vector<ModuleFrame> frames;
    std::istringstream stack(node.at("metadata").value("nn_module_stack", ""));
    for (std::string entry; std::getline(stack, entry, ';');) { // "call,path,package.Class"
        const std::size_t first = entry.find(',');
        const std::size_t last = entry.rfind(',');
        if (first != last)
            frames.push_back({entry.substr(0, first), entry.substr(first + 1, last - first - 1),
                              entry.substr(entry.find_last_of(",.") + 1)});
    }
    return frames;
}

StoredTensor Pt2Archive::storedTensor(const std::string& name, TensorRole role, bool persistent) const
{
    StoredTensor tensor{name, readPayload(name), role, persistent, false, {}};
    tensor.requiresGrad = m_payloads->at(name).at("tensor_meta").value("requires_grad", false);
    return tensor;
}

void Pt2Archive::describeCapture(Checkpoint& checkpoint) const
{
    m_manifest->at("modules").get_to(checkpoint.modules);
    std::map<std::string, std::size_t> indices;
    for (const Json& entry : m_manifest->at("tensors")) {
        const std::string name = entry.at("name");
        const auto first = entry.at("tied_to").is_null() ? indices.end() : indices.find(entry["tied_to"]);
        const bool tied = first != indices.end();
        StoredTensor tensor = storedTensor(tied ? first->first : name,
                                           entry.at("role") == "parameter" ? TensorRole::Parameter : TensorRole::Buffer,
                                           entry.at("persistent"));
        tensor.name = name;
        if (tied)
            tensor.tiedTo = first->second;
        else
            indices.emplace(name, checkpoint.tensors.size());
        checkpoint.tensors.push_back(std::move(tensor));
    }
    checkpoint.methods = textsIn(m_manifest->at("method"));
    if (const auto plan = m_manifest->find("plan"); plan != m_manifest->end())
        checkpoint.snapshotPlan = plan->dump();
    std::erase(checkpoint.methods, "forward");
    if (const auto origin = m_manifest->find("origin"); origin != m_manifest->end()) {
        checkpoint.origin = readOrigin(*origin);
        checkpoint.notes = origin->value("notes", checkpoint.notes);
    }
    for (const Json& batch : m_manifest->at("batches")) {
        for (const Json& input : batch.at("inputs")) {
            if (!input.at("name").is_null())
                addInput(checkpoint, input["name"], readCapturedTensor(input).dtype);
        }
    }
}

Origin Pt2Archive::readOrigin(const Json& description) const
{
    Origin origin;
    description.at("names").get_to(origin.names);
    for (const auto& [name, entry] : description.at("files").items()) {
        if (!staysWithinFolder(name))
            throw badInput("{} names the file '{}' outside its own folder, so it is damaged.", m_name, name);
        origin.files.push_back({name, m_zip->read(entry)});
    }
    const Json extras = description.value("extras", Json::object());
    for (const auto& [key, tensor] : extras.items())
        origin.extras.push_back({key, readCapturedTensor(tensor)});
    return origin;
}

void Pt2Archive::describePlainExport(Checkpoint& checkpoint) const
{
    if (const std::int64_t schema = program().at("schema_version").at("major").get<std::int64_t>();
        schema != kSchemaVersion)
        throw badInput("{} has a graph of schema version {}, and the engine knows version {}. Export it again with "
                       "PyTorch 2.11 or later, or update Halfwise.",
                       m_name, schema, kSchemaVersion);
    const Json& module = program().at("graph_module");
    std::map<std::string, std::string> types;
    collectModuleTypes(module.at("graph"), types);
    for (const Json& entry : module.at("module_call_graph")) {
        const std::string path = entry.at("fqn");
        if (path.find('@') == std::string::npos) // a further call of a module, not a further module
            checkpoint.modules.push_back({path, types[path], {}});
    }
    for (const auto& [path, type] : types)
        checkpoint.modules.push_back({path, type, {}});

    for (const Json& spec : module.at("signature").at("input_specs")) {
        if (spec.contains("parameter")) {
            checkpoint.tensors.push_back(
                storedTensor(spec["parameter"].at("parameter_name"), TensorRole::Parameter, true));
        } else if (spec.contains("buffer")) {
            const Json& buffer = spec["buffer"];
            checkpoint.tensors.push_back(
                storedTensor(buffer.at("buffer_name"), TensorRole::Buffer, buffer.at("persistent")));
        } else if (spec.contains("user_input") && spec["user_input"].at("arg").contains("as_tensor")) {
            const std::string name = spec["user_input"]["arg"]["as_tensor"].at("name");
            addInput(checkpoint, name, dtypeOfScalarType(module["graph"].at("tensor_values").at(name).at("dtype")));
        }
    }
    findTies(checkpoint.tensors);
}

Checkpoint Pt2Archive::readCheckpoint() const
{
    Checkpoint checkpoint;
    checkpoint.otherContent = {"the graph"};
    checkpoint.hasGraph = true;
    checkpoint.linkedFiles = m_links->files();
    try {
        if (m_manifest)
            describeCapture(checkpoint);
        else
            describePlainExport(checkpoint);
    } catch (const Json::exception& error) {
        throw badInput("{} is damaged, or from an unknown version of PyTorch: {}.", m_name, jsonProblem(error));
    }
    return checkpoint;
}

} // namespace halfwise
