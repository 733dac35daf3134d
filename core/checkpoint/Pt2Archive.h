#pragma once

#include "core/base/Json.h"
#include "core/checkpoint/Checkpoint.h"
#include "core/checkpoint/ZipArchive.h"

namespace halfwise {

class LinkedEntries;

/// One entry of a node's `nn_module_stack`.
struct ModuleFrame {
    std::string call; ///< differs between two calls of one module
    std::string path;
    std::string type;
};

/// An archive from `torch.export.save`, which Halfwise's captures extend. See docs/formats.md.
class Pt2Archive
{
public:
    static constexpr int kCaptureVersion = 2;

    static constexpr int kSchemaVersion = 8;

    explicit Pt2Archive(const std::shared_ptr<const MappedFile>& file);
    /// `zip` has entered its root folder.
    explicit Pt2Archive(std::shared_ptr<const ZipArchive> zip);
    ~Pt2Archive();

    /// Throws if the graph cannot be run.
    Checkpoint readCheckpoint() const;

    const std::string& name() const { return m_name; }
    /// A capture's manifest, or null for a plain export.
    const Json* manifest() const { return m_manifest.get(); }
    /// The exported program, parsed on first use.
    const Json& program() const;
    bool contains(const std::string& entry) const { return m_zip->contains(entry); }
    Json readJson(const std::string& entry) const;
    /// A tensor that the manifest describes.
    TensorData readCapturedTensor(const Json& description) const;
    /// A weight or a constant of the exported program.
    TensorData readPayload(const std::string& name) const;
    std::vector<TensorData> readSampleInputs() const;

    /// A tensor by its `tensor_meta`.
    static TensorData tensorIn(const Storage& storage, const Json& meta, std::string_view subject);
    /// An archive records a tie only as two names for the same bytes.
    static void findTies(std::vector<StoredTensor>& tensors);
    static DType dtypeOfScalarType(const Json& code);
    /// The modules around a node of the program, outermost first.
    static std::vector<ModuleFrame> moduleStack(const Json& node);

private:
    void readPayloadTable(const std::string& folder);
    /// From the archive, or from the file that it links to.
    Storage readValues(const std::string& entry) const;
    StoredTensor storedTensor(const std::string& name, TensorRole role, bool persistent) const;
    void describeCapture(Checkpoint& checkpoint) const;
    Origin readOrigin(const Json& description) const;
    void describePlainExport(Checkpoint& checkpoint) const;

    std::shared_ptr<const ZipArchive> m_zip;
    std::string m_name;
    std::string m_model; ///< "model", unless the archive names its programs
    std::unique_ptr<Json> m_manifest;
    std::unique_ptr<Json> m_payloads;
    std::unique_ptr<const LinkedEntries> m_links;
    mutable std::unique_ptr<Json> m_program;
};

} // namespace halfwise
