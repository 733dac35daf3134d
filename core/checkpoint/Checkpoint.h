#pragma once

#include "core/checkpoint/TensorData.h"

#include <map>
#include <memory>
#include <optional>

namespace halfwise {

class AtomicFile;
class Conversion;

enum class TensorRole { Unknown, Parameter, Buffer };

struct StoredTensor {
    std::string name;
    TensorData data;
    TensorRole role = TensorRole::Unknown;
    bool persistent = true; ///< part of the state dict
    bool requiresGrad = false;
    std::optional<std::size_t> tiedTo; ///< the first tensor that is this very one under another name
    bool isFixed = false;              ///< part of a quantised weight or of a tensor subclass, such as a scale
    std::size_t shard = 0;

    /// Whether a plan can change its dtype.
    bool isConvertible() const { return isPlanDType(data.dtype) && !isFixed; }
};

struct StoredModule {
    std::string path;
    std::string type;
    std::optional<std::string> sameAs; ///< the first path of a module that is registered under several
};

/// Texts by key, as in a safetensors header. The other formats hold only Halfwise's own.
using Metadata = std::map<std::string, std::string>;

inline bool isOwnMetadata(std::string_view key)
{
    return key.starts_with("halfwise_");
}

/// The keys under which an export keeps what halfwise.load needs.
inline const std::string kPlanMetadataKey = "halfwise_plan";
inline const std::string kNamesMetadataKey = "halfwise_names";
inline const std::string kBuffersMetadataKey = "halfwise_buffers";
inline const std::string kKeptMetadataKey = "halfwise_kept";

struct SideFile {
    std::string name; ///< a relative path that stays within its folder
    SharedBytes content;
    std::shared_ptr<const MappedFile> origin; ///< null if it lies within the checkpoint's own file
};

/// The repository that a captured model came from, so that an export can look like it.
struct Origin {
    std::vector<SideFile> files;
    std::map<std::string, std::string> names; ///< for each key of its checkpoint, the model's name of that tensor
    std::vector<StoredTensor> extras;         ///< what the model dropped or reshaped while loading
};

struct Shard {
    std::shared_ptr<const MappedFile> file;
    Metadata metadata;
};

/// One of several sets of tensors in a training checkpoint.
struct WeightSet {
    enum class Kind { Model, Average, Optimizer };

    std::string path;
    Kind kind;

    /// "model", "ema" or "optimizer".
    std::string_view key() const;
    std::string_view label() const;
    bool holds(std::string_view name) const
    {
        return name.starts_with(path) && name.substr(path.size()).starts_with('.');
    }
};

enum class FileFormat { Safetensors, Torch, LegacyTorch, TorchScript, Pt2, Hdf5, Keras, Npz, Distributed };

std::string_view formatName(FileFormat format);

/// What any checkpoint format yields. Opening one reads its headers only.
struct Checkpoint {
    std::shared_ptr<const MappedFile> file; ///< the index, if there are shards
    std::vector<Shard> shards;
    /// Those in which a capture has left its weights, and the other files of a distributed checkpoint.
    std::vector<std::shared_ptr<const MappedFile>> linkedFiles;
    std::filesystem::path folder; ///< empty unless a whole folder was opened
    FileFormat format = FileFormat::Safetensors;

    std::vector<StoredTensor> tensors;
    /// Parents first. Empty where the format knows only the tensors' names.
    std::vector<StoredModule> modules;
    std::vector<WeightSet> sets;
    Metadata metadata;
    std::vector<std::string> notes;        ///< sentences for whoever opens it
    std::vector<std::string> otherContent; ///< names what is no tensor, and so stays behind in another format
    /// Writes the file again with everything that it holds, from a conversion of `tensors` in their order. Empty for a
    /// format that holds nothing but tensors and metadata.
    std::function<void(Conversion&, AtomicFile&)> rewrite;

    bool hasGraph = false;
    std::vector<std::string> inputs;  ///< the names of the model's floating-point arguments
    std::vector<std::string> methods; ///< those that were captured, unless that is `forward`
    Origin origin;

    /// The file or the folder that was opened.
    const std::filesystem::path& path() const { return folder.empty() ? file->path() : folder; }
    /// With ties counted once.
    std::uint64_t byteCount() const;
    /// Throws if another program has written to one of its files.
    void throwIfChanged() const;
};

/// Opens a file or a folder, and tells the format by content. Anything else is refused with what it seems to be.
std::shared_ptr<const Checkpoint> openCheckpoint(const std::filesystem::path& path);

/// One file as its reader leaves it, before `openCheckpoint` checks it and looks for sets and scales.
Checkpoint readCheckpointFile(const std::shared_ptr<const MappedFile>& file);

} // namespace halfwise
