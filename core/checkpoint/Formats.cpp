#include "core/checkpoint/Formats.h"

#include "core/base/Text.h"
#include "core/checkpoint/gguf/Gguf.h"
#include "core/checkpoint/hdf5/Hdf5.h"
#include "core/checkpoint/numpy/Npz.h"
#include "core/checkpoint/onnx/Onnx.h"
#include "core/checkpoint/pt2/Pt2Weights.h"
#include "core/checkpoint/safetensors/Safetensors.h"
#include "core/checkpoint/torch/TorchSave.h"
#include "core/checkpoint/zip/ZipArchive.h"

#include <fmt/format.h>

#include <algorithm>

namespace halfwise {

const std::vector<FileFormat>& fileFormats()
{
    // The first row that matches reads the file. Safetensors comes first, since its header's length can spell "PK".
    // ONNX comes last, since it has no signature.
    static const std::vector<FileFormat> formats{
        {.name = "safetensors",
         .label = "safetensors",
         .extensions = {".safetensors"},
         .matches = [](const FormatInput& input) { return looksLikeSafetensors(input.content().bytes); },
         .read = [](const FormatInput& input) { return readSafetensors(input.content(), input.name()); },
         .write = writeSafetensors,
         .holdsTies = false,
         .holdsAnyMetadata = true,
         .isStateDict = true},
        {.name = "torchscript", .matches = isTorchScript, .read = readTorchArchive, .rewritesAs = "torch"},
        {.name = "torch",
         .label = "torch.save",
         .extensions = {".pt", ".pth", ".bin", ".ckpt", ".pth.tar", ".pt.tar"}, // ".tar" is a habit: they are zips
         .matches = isTorchArchive,
         .read = readTorchArchive,
         .write = writeTorchArchive,
         .isStateDict = true},
        {.name = "torch-legacy",
         .matches = [](const FormatInput& input) { return looksLikeLegacyTorch(input.content().bytes); },
         .read = [](const FormatInput& input) { return readLegacyTorch(input.content(), input.name()); },
         .rewritesAs = "torch",
         .isStateDict = true},
        {.name = "torch-distributed"},
        {.name = "hdf5",
         .label = "HDF5",
         .extensions = {".h5", ".hdf5", ".weights.h5"},
         .matches = isHdf5,
         .read = readHdf5,
         .write = writeHdf5},
        {.name = "keras",
         .label = "Keras",
         .extensions = {".keras"},
         .matches = isKerasArchive,
         .read = readKerasArchive,
         .rewritesAs = "hdf5",
         .requiredContent = "a Keras model's configuration",
         .pythonLoader = "keras.saving.load_model"},
        {.name = "npz", .label = ".npz", .extensions = {".npz"}, .matches = isNpz, .read = readNpz},
        {.name = "pt2", .label = ".pt2", .extensions = {".pt2"}, .matches = isPt2, .read = readPt2},
        {.name = "gguf", .label = "GGUF", .extensions = {".gguf"}, .matches = isGguf, .read = readGguf},
        {.name = "onnx", .label = "ONNX", .extensions = {".onnx"}, .matches = isOnnx, .read = readOnnx},
    };
    return formats;
}

std::shared_ptr<const ZipArchive> FormatInput::zip() const
{
    if (!m_zip && ZipArchive::looksLikeOne(m_file->bytes()))
        m_zip = std::make_shared<const ZipArchive>(content(), name());
    return m_zip;
}

std::shared_ptr<const ZipArchive> FormatInput::zipRoot() const
{
    if (!m_zipRoot && zip())
        m_zipRoot = m_zip->rootFolder();
    return m_zipRoot;
}

const FileFormat& formatNamed(std::string_view name)
{
    const auto found = std::ranges::find(fileFormats(), name, &FileFormat::name);
    if (found == fileFormats().end())
        throw std::logic_error(fmt::format("No checkpoint format is named {}.", name));
    return *found;
}

const FileFormat* formatWithExtension(std::string_view extension)
{
    const std::string lowered = lowerCase(extension);
    for (const FileFormat& format : fileFormats()) {
        if (std::ranges::count(format.extensions, lowered) > 0)
            return &format;
    }
    return nullptr;
}

std::string_view knownExtensionOf(std::string_view fileName)
{
    for (std::size_t dot = 0; (dot = fileName.find('.', dot + 1)) != std::string_view::npos;) {
        if (formatWithExtension(fileName.substr(dot)))
            return fileName.substr(dot);
    }
    return {};
}

std::string readableFormatList()
{
    std::vector<std::string> labels;
    for (const FileFormat& format : fileFormats()) {
        if (!format.extensions.empty())
            labels.emplace_back(format.label);
    }
    return listing(labels, labels.size());
}

std::string exportExtensionList()
{
    std::vector<std::string_view> extensions;
    for (const FileFormat& format : fileFormats()) {
        if (format.isExportable())
            extensions.push_back(format.extensions.at(0));
    }
    return fmt::format("{}", fmt::join(extensions, ", "));
}

std::string filePatterns(bool FileFormat::*ability)
{
    std::vector<std::string_view> extensions;
    for (const FileFormat& format : fileFormats()) {
        if (!ability || format.*ability)
            extensions.insert(extensions.end(), format.extensions.begin(), format.extensions.end());
    }
    return fmt::format("*{}", fmt::join(extensions, " *"));
}

} // namespace halfwise
