#pragma once

// The table of checkpoint formats. Opening, exporting, messages, help texts and file dialogs all follow from it, so a
// new format is one row in Formats.cpp and the source file that defines the row's functions.

#include "core/base/MappedFile.h"

#include <vector>

namespace halfwise {

class AtomicFile;
class Conversion;
class ZipArchive;
struct Checkpoint;

/// The file that a format's reader is given. A zip's directory is read on first use, once for all formats.
class FormatInput
{
public:
    explicit FormatInput(std::shared_ptr<const MappedFile> file) : m_file(std::move(file)) {}

    const std::shared_ptr<const MappedFile>& file() const { return m_file; }
    SharedBytes content() const { return {m_file->bytes(), m_file}; }
    /// Returns the file's path, for messages.
    std::string name() const { return m_file->path().string(); }

    /// Returns the file as a zip archive, or null if it does not start like one. Throws for a damaged zip.
    std::shared_ptr<const ZipArchive> zip() const;
    /// Returns the zip archive with its root folder left out of the names, or null if the file is not a zip.
    std::shared_ptr<const ZipArchive> zipRoot() const;

private:
    std::shared_ptr<const MappedFile> m_file;
    mutable std::shared_ptr<const ZipArchive> m_zip;
    mutable std::shared_ptr<const ZipArchive> m_zipRoot;
};

/// One row of the table of checkpoint formats: how to recognise, read and write the format, and what it can hold.
struct FileFormat {
    std::string_view name;  ///< The format's identifier, which `halfwise inspect` prints, such as "hdf5".
    std::string_view label; ///< The format's name in sentences and menus, such as "HDF5".
    /// The format's extensions, in lower case and the usual one first. They choose an export's format and filter file
    /// dialogs; opening goes by content. A variant of another format has none, and lists of formats leave it out.
    std::vector<std::string_view> extensions;

    /// Returns whether a file's content is in this format. Null for a format that is a folder.
    bool (*matches)(const FormatInput&) = nullptr;
    /// Describes the tensors of a file that `matches` has accepted, without reading their values.
    Checkpoint (*read)(const FormatInput&) = nullptr;
    /// Writes the tensors and metadata of any checkpoint in this format. Null if Halfwise cannot.
    void (*write)(Conversion&, AtomicFile&) = nullptr;

    /// The name of a second format that `Checkpoint::rewrite` can write from a file of this one, if there is one.
    std::string_view rewritesAs;
    /// What this format needs beyond tensors, such as "a Keras model's configuration". Empty if it needs nothing more.
    std::string_view requiredContent;
    /// The name of the Python function that loads a file of this format. Empty where that is `halfwise.load`.
    std::string_view pythonLoader;
    bool holdsTies = true;         ///< True if the format can store a tied tensor once under several names.
    bool holdsAnyMetadata = false; ///< True if the format stores any metadata key, and not only Halfwise's own.
    bool isStateDict = false;      ///< True if PyTorch code loads the file as a state dict, with no help from Halfwise.

    /// Returns whether an export can have this format, from any checkpoint or only from one of this format.
    bool isExportable() const { return write != nullptr || !requiredContent.empty(); }
};

/// Returns the table of formats, in the order in which opening tries them and lists show them.
const std::vector<FileFormat>& fileFormats();
/// Returns the format whose `name` is given. Throws std::logic_error for a name that the table lacks.
const FileFormat& formatNamed(std::string_view name);
/// Returns the format that has an extension such as ".H5", in any letter case, or null.
const FileFormat* formatWithExtension(std::string_view extension);
/// Returns the longest extension of any format that a file name ends in, such as ".pth.tar", or an empty string.
std::string_view knownExtensionOf(std::string_view fileName);

/// Lists the formats that Halfwise opens, for a sentence: "safetensors, torch.save, HDF5, ...".
std::string readableFormatList();
/// Lists the usual extension of each format that an export can have, for a sentence: ".safetensors, .pt, ...".
std::string exportExtensionList();
/// Returns a file dialog's patterns, "*.safetensors *.pt ...", for all formats or those whose `ability` flag is true.
std::string filePatterns(bool FileFormat::*ability = nullptr);

} // namespace halfwise
