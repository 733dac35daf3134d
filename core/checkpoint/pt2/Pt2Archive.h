#pragma once

#include "core/base/Json.h"
#include "core/checkpoint/Checkpoint.h"
#include "core/checkpoint/zip/ZipArchive.h"

namespace halfwise {

class LinkedEntries;

/// One entry of a node's `nn_module_stack`.
struct ModuleFrame {
    std::string call; ///< An identifier that differs between two calls of one module.
    std::string path;
    std::string type;
};

/// Reads an archive from `torch.export.save`, or a capture, which is such an archive with traces. See docs/formats.md.
class Pt2Archive
{
public:
    static constexpr int kCaptureVersion = 3;

    static constexpr int kSchemaVersion = 8;

    explicit Pt2Archive(const std::shared_ptr<const MappedFile>& file);
    /// Opens the archive from the root folder of its zip.
    explicit Pt2Archive(std::shared_ptr<const ZipArchive> zip);
    ~Pt2Archive();

    /// Describes the archive's modules and tensors. Throws if its graph cannot be run.
    Checkpoint readCheckpoint() const;

    const std::string& name() const { return m_name; }
    /// Returns a capture's manifest, or null for a plain torch.export file.
    const Json* manifest() const { return m_manifest.get(); }
    /// Returns the exported program's JSON, which is parsed on first use.
    const Json& program() const;
    bool contains(const std::string& entry) const { return m_zip->contains(entry); }
    Json readJson(const std::string& entry) const;
    /// Returns the tensor that an entry of a capture's manifest describes.
    TensorData readCapturedTensor(const Json& description) const;
    /// Returns a weight or a constant of the exported program, by name.
    TensorData readPayload(const std::string& name) const;
    std::vector<TensorData> readSampleInputs() const;

    /// Returns the view of `storage` that torch.export's `tensor_meta` describes.
    static TensorData tensorIn(const Storage& storage, const Json& meta, std::string_view subject);
    /// Sets `tiedTo` on tensors that are equal views of the same bytes, which is how an archive records a tie.
    static void findTies(std::vector<StoredTensor>& tensors);
    static DType dtypeOfScalarType(const Json& code);
    /// Returns the module calls that enclose a node of a torch.export graph, outermost first.
    static std::vector<ModuleFrame> moduleStack(const Json& node);

private:
    void readPayloadTable(const std::string& folder);
    /// Returns a zip entry's bytes, from the .pt2 archive or from the checkpoint file that the entry links to.
    Storage readValues(const std::string& entry) const;
    StoredTensor storedTensor(const std::string& name, TensorRole role, bool persistent) const;
    void describeCapture(Checkpoint& checkpoint) const;
    Origin readOrigin(const Json& description) const;
    void describePlainExport(Checkpoint& checkpoint) const;

    std::shared_ptr<const ZipArchive> m_zip;
    std::string m_name;
    std::string m_model; ///< The exported program's name in the .pt2 archive, which is "model" by default.
    std::unique_ptr<Json> m_manifest;
    std::unique_ptr<Json> m_payloads;
    std::unique_ptr<const LinkedEntries> m_links;
    mutable std::unique_ptr<Json> m_program;
};

} // namespace halfwise
