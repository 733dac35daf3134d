#include "core/checkpoint/ForeignFormats.h"

#include "core/base/Error.h"
#include "core/base/Text.h"
#include "core/checkpoint/ModelFolder.h"

#include <algorithm>

namespace halfwise {
namespace {

constexpr std::string_view kUseOriginal = "Open the checkpoint that it was made from.";
constexpr std::string_view kUnpack = "Unpack it, and open the checkpoint inside.";
constexpr std::string_view kFromTensorFlow = "Load it in TensorFlow, and save the weights as .weights.h5.";
constexpr std::string_view kFromJax = "Load it in JAX, and save the weights as safetensors or .npz.";

struct Foreign {
    std::string_view kind;
    std::string_view nextStep;
};

[[noreturn]] void refuse(const std::string& name, const Foreign& foreign)
{
    throw badInput("{} is {}, which Halfwise does not read. {}", name, foreign.kind, foreign.nextStep);
}

struct Signature {
    std::size_t offset;
    std::string_view bytes;
    Foreign foreign;
};

constexpr Foreign kGgml{"a GGML file", kUseOriginal};
constexpr Foreign kTensorRt{"a TensorRT engine", kUseOriginal};
constexpr Foreign kTensorFlowCheckpoint{"a TensorFlow checkpoint", kFromTensorFlow};
constexpr Foreign kSavedModel{"a TensorFlow SavedModel or graph", kFromTensorFlow};
constexpr Foreign kDistributed{"the metadata of a distributed checkpoint under another name",
                               "Name it .metadata, beside its .distcp files, and open that folder."};

constexpr std::array kSignatures{
    Signature{0, "lmgg", kGgml},
    Signature{0, "fmgg", kGgml},
    Signature{0, "tjgg", kGgml},
    Signature{0, "ftrt", kTensorRt},
    Signature{0, "ptrt", kTensorRt},
    Signature{4, "TFL3", {"a TensorFlow Lite model", kUseOriginal}},
    Signature{4, "ET12", {"an ExecuTorch program", kUseOriginal}},
    Signature{4, "ORTM", {"an ONNX Runtime model", kUseOriginal}},
    Signature{4, "PTMF", {"a PyTorch Mobile model", kUseOriginal}},
    Signature{0, "\x93NUMPY", {"a single NumPy array (.npy)", "Save it with numpy.savez, which gives it a name."}},
    Signature{0, "\x1f\x8b", {"a gzip archive", kUnpack}},
    Signature{0, "BZh", {"a bzip2 archive", kUnpack}},
    Signature{0, "\xfd\x37zXZ", {"an xz archive", kUnpack}},
    Signature{0, "\x28\xb5\x2f\xfd", {"a Zstandard archive", kUnpack}},
    Signature{0, "7z\xbc\xaf", {"a 7-Zip archive", kUnpack}},
    Signature{0, "Rar!", {"a RAR archive", kUnpack}},
    Signature{0, "\x0e\x03\x13\x01", {"an HDF4 file", "Convert it to HDF5."}},
};

bool has(std::string_view text, std::string_view part)
{
    return text.find(part) != std::string_view::npos;
}

bool isBinary(std::string_view text)
{
    return std::any_of(text.begin(), text.end(), [](char c) { return c >= 0 && c < '\t'; });
}

/// Protocol buffers and MessagePack have no signature, so these go by how such files begin.
std::optional<Foreign> guessBinary(std::string_view content, const std::filesystem::path& path)
{
    const std::string_view start = content.substr(0, 4096);
    const auto byte = [&](std::size_t at) { return at < start.size() ? static_cast<unsigned char>(start[at]) : 0U; };
    const std::string extension = lowerCase(path.extension().string());
    if (start.size() > 262 && start.substr(257, 5) == "ustar")
        return has(start, "sys_info") ? Foreign{"in the tar format of PyTorch 0.1",
                                                "Load it with torch.load(weights_only=False), and save it again."}
                                      : Foreign{"a tar archive", kUnpack};
    if (content.ends_with("\x57\xfb\x80\x8b\x24\x75\x47\xdb") || extension.starts_with(".data-0"))
        return kTensorFlowCheckpoint;
    if (byte(0) == 0x80 && byte(1) >= 2 && byte(1) <= 5)
        return has(start, "torch.distributed.checkpoint")
                   ? kDistributed
                   : Foreign{"a plain Python pickle", "If you trust it, load it and save it with torch.save."};
    if (extension == ".pb" || (start.starts_with("\x08\x01\x12") && has(start, "tensorflow")))
        return kSavedModel;
    if (extension == ".mlmodel")
        return Foreign{"a Core ML model", kUseOriginal};
    const auto isShortText = [&](std::size_t at) {
        return byte(at) >> 5U == 5 && std::isalpha(static_cast<int>(byte(at + 1))) != 0;
    };
    if (extension == ".msgpack" || (byte(0) >> 4U == 8 && isShortText(1)) || (byte(0) == 0xde && isShortText(3)))
        return Foreign{"a Flax or other MessagePack file", kFromJax};
    return std::nullopt;
}

/// Returns whether a folder holds weights, or its subfolders do. Megatron keeps its files two folders down.
bool holdsWeights(const std::filesystem::path& folder, int furtherLevels)
{
    std::error_code ignored;
    return std::ranges::any_of(
        std::filesystem::directory_iterator(folder, ignored), [&](const std::filesystem::path& path) {
            return isWeightsFile(path) || (furtherLevels > 0 && holdsWeights(path, furtherLevels - 1));
        });
}

/// A download that went wrong saves the server's answer under the checkpoint's name.
void refuseIfText(const std::string& name, std::string_view start)
{
    if (start.starts_with("\xEF\xBB\xBF"))
        start.remove_prefix(3);
    start = trimmed(start);
    if (isBinary(start))
        return;
    const std::string text = lowerCase(start);
    if (text.empty())
        throw badInput("{} is empty but for blanks. Download or save it again.", name);
    if (text.starts_with("version https://git-lfs"))
        throw badInput("{} is a Git LFS pointer, not the weights. Run 'git lfs pull' in its repository.", name);
    if (text.starts_with("/annex/objects/") || has(text, ".git/annex/objects/"))
        throw badInput("{} is a git-annex pointer, not the weights. Run 'git annex get' on it.", name);
    if (text.starts_with('<') && (has(text, "<!doctype html") || has(text, "<html") || has(text, "<head")))
        throw badInput("{} is an HTML page, not a checkpoint. Download the raw file, signed in if need be.", name);
    if (text.starts_with('{') && has(text, "\"halfwise_plan\""))
        throw badInput("{} is a plan, not a checkpoint. Give it with --plan, or with Load Plan in the window.", name);
    constexpr std::size_t kQuoted = 60;
    throw badInput("{} is {}, not a checkpoint. It begins: \"{}\". If it is a download, the server sent this in the "
                   "file's place, so download it again, signed in if need be.",
                   name, text.starts_with('{') ? "JSON text" : "text",
                   start.substr(0, std::min(start.find('\n'), kQuoted)));
}

} // namespace

void refuseForeignFile(const MappedFile& file)
{
    const std::string name = file.path().string();
    const std::string_view content = asText(file.bytes());
    const std::string_view start = content.substr(0, 4096);
    if (content.empty())
        throw badInput("{} is empty. Download or save it again.", name);
    for (const Signature& signature : kSignatures) {
        if (start.size() > signature.offset && start.substr(signature.offset).starts_with(signature.bytes))
            refuse(name, signature.foreign);
    }
    if (start.find_first_not_of('\0') == std::string_view::npos)
        throw badInput("{} begins with nothing but zeros, as an incomplete download does. Download it again.", name);
    constexpr std::size_t kShortestHeader = 16;
    const bool startsAsOurs = start.starts_with("PK") || start.starts_with("\x89H") || start.starts_with('\x80') ||
                              std::string_view("GGUF").starts_with(start) || (start.size() <= 8 && isBinary(start));
    if (content.size() < kShortestHeader && startsAsOurs)
        throw badInput("{} is incomplete: it ends after {}. Download it again.", name, formatBytes(content.size()));
    if (const std::optional<Foreign> foreign = guessBinary(content, file.path()))
        refuse(name, *foreign);
    refuseIfText(name, start);
    throw badInput("{} is not a checkpoint, or its start is damaged. Halfwise opens {} files, and Hugging Face and "
                   "torch.distributed.checkpoint folders.",
                   name, readableFormatList());
}

void refuseForeignArchive(const ZipArchive& zip)
{
    if (!zip.find(".data/", "extern_modules").empty())
        refuse(zip.subject(), {"a torch.package archive", "Load its model, and save the state dict with torch.save."});
    if (zip.contains("model.json"))
        refuse(zip.subject(), {"a TorchScript archive from before PyTorch 1.3", "Load it and save it again."});
    throw badInput("{} is a zip archive, and no checkpoint. {}", zip.subject(), kUnpack);
}

void refuseForeignFolder(const std::filesystem::path& folder)
{
    const std::string name = folder.string();
    std::vector<std::string> subfolders;
    std::vector<std::string> partial;
    std::error_code ignored;
    for (const std::filesystem::path& path : std::filesystem::directory_iterator(folder, ignored)) {
        const std::string file = path.filename();
        if (file == "saved_model.pb")
            refuse(name, kSavedModel);
        if (file == "_CHECKPOINT_METADATA" || file == "manifest.ocdbt")
            refuse(name, {"an Orbax checkpoint", kFromJax});
        if (file == "zero_to_fp32.py" || file.starts_with("zero_pp_rank_"))
            refuse(name, {"a DeepSpeed ZeRO checkpoint", "Gather its weights with zero_to_fp32.py."});
        if (has(file, ".data-0"))
            refuse(name, kTensorFlowCheckpoint);
        if (file.ends_with(".msgpack") || file.ends_with(".tflite"))
            refuseForeignFile(MappedFile(path));
        if (file.ends_with(".incomplete") || file.ends_with(".crdownload") || file.ends_with(".part"))
            partial.push_back(file);
        if (holdsWeights(path, 1))
            subfolders.push_back(file);
    }
    std::sort(subfolders.begin(), subfolders.end(), naturalLess);
    if (!partial.empty())
        throw badInput("{} holds an incomplete download, {}. Let it finish, or download it again.", name, partial[0]);
    if (!subfolders.empty())
        throw badInput("{} holds no weights of its own. Open one of its folders: {}.", name, listing(subfolders, 8));
    throw badInput("{} holds no weights, such as model.safetensors or pytorch_model.bin. Download them, or name the "
                   "checkpoint's file.",
                   name);
}

} // namespace halfwise
