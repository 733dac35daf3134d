#pragma once

#include "core/checkpoint/Formats.h"
#include "core/checkpoint/TensorData.h"

#include <map>
#include <memory>
#include <optional>

namespace halfwise {

enum class TensorRole { Unknown, Parameter, Buffer };

/// One named tensor of a checkpoint.
struct StoredTensor {
    std::string name;
    TensorData data;
    TensorRole role = TensorRole::Unknown;
    bool persistent = true; ///< True if the tensor is part of the state dict.
    bool requiresGrad = false;
    std::optional<std::size_t> tiedTo; ///< For a tied tensor's further names, the index of its first name.
    bool isFixed = false; ///< True for a part of a quantised weight or tensor subclass, which keeps its dtype.
    std::size_t shard = 0;

    /// Returns whether a plan can change the tensor's dtype.
    bool isConvertible() const { return isPlanDType(data.dtype) && !isFixed; }
};

struct StoredModule {
    std::string path;
    std::string type;
    std::optional<std::string> sameAs; ///< For a module that is registered under several paths, the first of them.
};

/// A file's metadata as strings by key. Safetensors holds any keys; the other formats hold only Halfwise's own.
using Metadata = std::map<std::string, std::string>;

inline bool isOwnMetadata(std::string_view key)
{
    return key.starts_with("halfwise_");
}

/// The metadata keys under which an export keeps what `halfwise.load` needs.
inline const std::string kPlanMetadataKey = "halfwise_plan";
inline const std::string kNamesMetadataKey = "halfwise_names";
inline const std::string kBuffersMetadataKey = "halfwise_buffers";
inline const std::string kKeptMetadataKey = "halfwise_kept";

/// A file that belongs beside a model's weights, such as its configuration or tokenizer.
struct SideFile {
    std::string name; ///< A relative path that stays within the model's folder.
    SharedBytes content;
    std::shared_ptr<const MappedFile> origin; ///< The file that was read, or null if the content lies inside a capture.
};

/// What a capture keeps of the repository that its model came from, so that an export can have the same layout.
struct Origin {
    std::vector<SideFile> files;
    std::map<std::string, std::string> names; ///< For each key of the repository's checkpoint, the model's name for it.
    std::vector<StoredTensor> extras;         ///< The tensors that the model dropped or reshaped while loading.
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

    /// Returns the set's kind as JSON names it: "model", "ema" or "optimizer".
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
    std::filesystem::path folder;                           ///< The folder that was opened, or empty if a file was.
    const FileFormat* format = &formatNamed("safetensors"); ///< A row of `fileFormats()`, never null.

    std::vector<StoredTensor> tensors;
    /// The model's modules, parents first. Empty where the format knows only the tensors' names.
    std::vector<StoredModule> modules;
    std::vector<WeightSet> sets;
    Metadata metadata;
    std::vector<std::string> notes; ///< Sentences to show to whoever opens the checkpoint.
    /// Names the content that is not a tensor, which an export to another format loses.
    std::vector<std::string> otherContent;
    /// Writes a copy of the file with everything that it holds, and with the dtypes of a conversion of `tensors` in
    /// their order. Empty for a format that holds nothing but tensors and metadata.
    std::function<void(Conversion&, AtomicFile&)> rewrite;

    bool hasGraph = false;
    std::vector<std::string> inputs;  ///< The names of the model's floating-point arguments.
    std::vector<std::string> methods; ///< The model's methods that were captured, apart from `forward`.
    Origin origin;

    /// Returns the file or the folder that was opened.
    const std::filesystem::path& path() const { return folder.empty() ? file->path() : folder; }
    /// Returns the size of all tensors, with a tied tensor counted once.
    std::uint64_t byteCount() const;
    /// Throws if another program has written to one of the checkpoint's files since it was opened.
    void throwIfChanged() const;
};

/// Opens a checkpoint's file or folder, and tells its format by content. For anything else, throws a bad-input error
/// that says what the file seems to be.
std::shared_ptr<const Checkpoint> openCheckpoint(const std::filesystem::path& path);

/// Reads one file with its format's reader. Unlike `openCheckpoint`, it checks no limits on the whole, and does not
/// look for weight sets or quantisation scales.
Checkpoint readCheckpointFile(const std::shared_ptr<const MappedFile>& file);

} // namespace halfwise
