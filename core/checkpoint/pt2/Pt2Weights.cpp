#include "core/checkpoint/pt2/Pt2Weights.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/checkpoint/Limits.h"
#include "core/checkpoint/pt2/LinkedEntries.h"
#include "core/checkpoint/pt2/Pt2Archive.h"
#include "core/checkpoint/torch/TorchSave.h"

#include <algorithm>

namespace halfwise {
namespace {

const std::string kWeightsFolder = "data/weights/";
/// Up to PyTorch 2.7 the whole state dict is one torch.save archive of this name.
const std::string kOldStateDict = "serialized_state_dict";
const std::string kPlanEntry = "extra/halfwise_plan.json";

std::vector<StoredTensor> readNested(const ZipArchive& outer, const std::string& entry, const std::string& prefix)
{
    // The inner entries have their own checksums.
    const ZipArchive zip(outer.storage(entry).unchecked().whole(), fmt::format("'{}' in {}", entry, outer.subject()));
    return readTorchZip(zip.rootFolder(), prefix).tensors;
}

std::vector<StoredTensor> readTable(const ZipArchive& zip, const std::string& entry)
{
    const Json table =
        parseJson(asText(zip.read(entry, kMaxProgramBytes).bytes), fmt::format("'{}' in {}", entry, zip.subject()));
    std::vector<StoredTensor> tensors;
    for (const auto& [name, payload] : table.at("config").items()) {
        const std::string path = kWeightsFolder + payload.at("path_name").get<std::string>();
        if (!payload.value("use_pickle", false)) {
            tensors.push_back({name,
                               Pt2Archive::tensorIn(zip.storage(path), payload.at("tensor_meta"),
                                                    fmt::format("{}: tensor '{}'", zip.subject(), name)),
                               payload.value("is_param", false) ? TensorRole::Parameter : TensorRole::Buffer});
            continue;
        }
        for (StoredTensor& part : readNested(zip, path, name)) {
            part.tiedTo.reset();
            tensors.push_back(std::move(part));
        }
    }
    std::sort(tensors.begin(), tensors.end(), [](const auto& a, const auto& b) { return naturalLess(a.name, b.name); });
    Pt2Archive::findTies(tensors);
    return tensors;
}

std::vector<StoredTensor> readWeightsAlone(const ZipArchive& zip)
{
    if (const std::string table = zip.find(kWeightsFolder, "_config.json"); !table.empty()) {
        try {
            return readTable(zip, table);
        } catch (const Json::exception& error) {
            throw badInput("{} is damaged: in its table of weights, {}. Download or save it again.", zip.subject(),
                           jsonProblem(error));
        }
    }
    for (const std::string& entry : {zip.find(kWeightsFolder, ".pt"), zip.find(kOldStateDict, "")}) {
        if (!entry.empty())
            return readNested(zip, entry, "");
    }
    if (!zip.find("data/aotinductor/", "").empty())
        throw badInput("{} is a model compiled by AOTInductor, which Halfwise does not read. Open the program that it "
                       "was compiled from.",
                       zip.subject());
    return {};
}

} // namespace

bool isPt2(const FormatInput& input)
{
    const auto zip = input.zipRoot();
    return zip && (zip->contains("archive_format") || !zip->find("models/", ".json").empty() ||
                   !zip->find(kOldStateDict, "").empty());
}

Checkpoint readPt2(const FormatInput& input)
{
    const auto zip = input.zipRoot();
    Checkpoint checkpoint;
    try {
        checkpoint = Pt2Archive(zip).readCheckpoint();
    } catch (const ChecksumMismatch&) {
        throw;
    } catch (const Error& error) {
        if (!LinkedEntries::existIn(*zip))
            checkpoint.tensors = readWeightsAlone(*zip);
        if (checkpoint.tensors.empty())
            throw;
        checkpoint.otherContent = {"the graph"};
        checkpoint.notes = {
            fmt::format("The graph cannot be run, though its weights can be listed and converted. {}", error.what())};
    }
    for (const std::string& name : zip->names()) {
        if (name.starts_with("extra/") && name != kPlanEntry)
            checkpoint.otherContent.push_back(name);
    }
    if (zip->contains(kPlanEntry))
        checkpoint.metadata[kPlanMetadataKey] = asText(zip->read(kPlanEntry, kMaxProgramBytes).bytes);
    return checkpoint;
}

} // namespace halfwise
