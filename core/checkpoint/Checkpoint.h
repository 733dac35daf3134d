#pragma once

#include "core/checkpoint/Formats.h"
#include "core/checkpoint/TensorData.h"

#include <map>
#include <memory>
#include <optional>

namespace halfwise {

enum class TensorRole { Unknown, Parameter, Buffer };

struct Encoding;

/// One named tensor of a checkpoint.
struct StoredTensor {
    std::string name;
    TensorData data;
    TensorRole role = TensorRole::Unknown;
    bool persistent = true; ///< True if the tensor is part of the state dict.
    bool requiresGrad = false;
    std::optional<std::size_t> tiedTo; ///< The index of an earlier tensor that is the same weight, if there is one.
    bool isFixed = false; ///< True if no plan may convert the tensor: it is part of a quantised weight or subclass.
    std::size_t shard = 0;
    /// Present if the file holds the tensor quantised. `data` then has the dequantised values, and `isFixed` is true.
    std::shared_ptr<const Encoding> encoding;

    /// Returns the name of the tensor's dtype, or of its encoding.
    std::string_view storedAs() const;
    /// Returns the bytes that the tensor takes in its file, before any compression of the whole.
    std::uint64_t storedBytes() const;
    /// Returns whether a plan can change the tensor's dtype.
    bool isConvertible() const { return isPlanDType(data.dtype) && !isFixed; }
};

/// How a file stores a quantised tensor.
struct Encoding {
    std::string name;        ///< The format's name, such as "q4_k" or "int4_g128_asym".
    std::uint64_t bytes = 0; ///< The size of the codes and the scales together.
    /// The file's own tensors that hold those, which an export copies. Empty if the file has no such tensors.
    std::vector<StoredTensor> parts;
};

struct StoredModule {
    std::string path;
    std::string type;
    std::optional<std::string> sameAs; ///< The module's first path, if it is registered under several.
    std::optional<bool> isLinear; ///< Whether its class derives from torch.nn.Linear. Absent if the file omits that.
};

/// A file's metadata as strings by key. Safetensors holds any keys; the other formats hold only Halfwise's own.
using Metadata = std::map<std::string, std::string>;

inline bool isOwnMetadata(std::string_view key)
{
    return key.starts_with("halfwise_");
}

/// The metadata key of an export's plan. The keys below hold the other things that `halfwise.load` needs.
inline const std::string kPlanMetadataKey = "halfwise_plan";
inline const std::string kNamesMetadataKey = "halfwise_names";
inline const std::string kBuffersMetadataKey = "halfwise_buffers";
inline const std::string kKeptMetadataKey = "halfwise_kept";

/// A file that belongs beside a model's weights, such as its configuration or tokenizer.
struct SideFile {
    std::string name; ///< A relative path that stays within the model's folder.
    SharedBytes content;
    std::shared_ptr<const MappedFile> origin; ///< The file on disk that `content` came from. Null for a capture's copy.
};

/// What a capture keeps of the repository that its model came from, so that an export can have the same layout.
struct Origin {
    std::vector<SideFile> files;
    std::map<std::string, std::string> names; ///< The model's name for each tensor, by its key in the repository.
    std::vector<StoredTensor> extras;         ///< The repository's tensors that the model's loader dropped or reshaped.
};

/// One file of a sharded checkpoint.
struct Shard {
    std::shared_ptr<const MappedFile> file;
    Metadata metadata;
};

/// The tensors under one path of a training checkpoint: the model's weights, their EMA or the optimiser's state.
struct WeightSet {
    enum class Kind { Model, Average, Optimizer };

    std::string path;
    Kind kind;

    /// Returns the weight set's kind as JSON names it: "model", "ema" or "optimizer".
    std::string_view key() const;
    std::string_view label() const;
    bool holds(std::string_view name) const
    {
        return name.starts_with(path) && name.substr(path.size()).starts_with('.');
    }
};

/// An opened checkpoint of any format. It describes the tensors; their values are read only on demand.
struct Checkpoint {
    std::shared_ptr<const MappedFile> file; ///< The checkpoint's file, or its index if it has shards.
    std::vector<Shard> shards;
    /// The further files that hold tensors: those that a capture links to, or the parts of a distributed checkpoint.
    std::vector<std::shared_ptr<const MappedFile>> linkedFiles;
    std::filesystem::path folder;                           ///< The checkpoint's folder, if it was opened as a folder.
    const FileFormat* format = &formatNamed("safetensors"); ///< The checkpoint's file format. Never null.

    std::vector<StoredTensor> tensors;
    /// The model's modules, parents first. Empty where the format knows only the tensors' names.
    std::vector<StoredModule> modules;
    std::vector<WeightSet> sets;
    Metadata metadata;
    std::vector<std::string> notes; ///< Sentences to show to whoever opens the checkpoint.
    /// The names of what the checkpoint holds beside tensors, which an export to another format loses.
    std::vector<std::string> otherContent;
    /// Writes a full copy of the checkpoint's file with new dtypes. The `Conversion` must list `tensors` in their
    /// order. Empty for a format that holds nothing but tensors and metadata.
    std::function<void(Conversion&, AtomicFile&)> rewrite;

    bool hasGraph = false;
    std::vector<std::string> inputs;  ///< The names of the model's floating-point arguments.
    std::vector<std::string> methods; ///< The model's methods that were captured, apart from `forward`.
    Origin origin;
    std::string snapshotPlan; ///< For a snapshot, the JSON of the plan under which its call was made.

    /// Returns the path by which the checkpoint was opened: its folder or its file.
    const std::filesystem::path& path() const { return folder.empty() ? file->path() : folder; }
    /// Returns the size of all tensors, with a tied tensor counted once.
    std::uint64_t byteCount() const;
    /// Throws if another program has written to one of the checkpoint's files since it was opened.
    void throwIfChanged() const;
};

/// Opens a checkpoint's file or folder, and tells its format by content. For anything else, throws a bad-input error
/// that says what the file seems to be.
std::shared_ptr<const Checkpoint> openCheckpoint(const std::filesystem::path& path);

/// Reads one file with its format's reader. Unlike `openCheckpoint`, it does not limit the number of tensors or their
/// total size, and does not look for weight sets or quantisation scales.
Checkpoint readCheckpointFile(const std::shared_ptr<const MappedFile>& file);

} // namespace halfwise
