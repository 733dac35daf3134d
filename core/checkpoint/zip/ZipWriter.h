#pragma once

#include "core/base/AtomicFile.h"
#include "core/checkpoint/TensorData.h"

namespace halfwise {

/// Streams uncompressed entries into a zip, with zip64 where sizes need it. Their data starts at multiples of 64 bytes,
/// as PyTorch's own does so that it can be mapped; libzip cannot place it so.
class ZipWriter
{
public:
    /// Starts a zip in `file`. `root` is put before the name of every entry.
    ZipWriter(AtomicFile& file, std::string root) : m_file(file), m_root(std::move(root)) {}

    /// Adds an entry to the zip. `produce` must pass exactly `size` bytes to its argument.
    void add(const std::string& name, std::uint64_t size, const std::function<void(const ByteSink&)>& produce);
    void add(const std::string& name, const Storage& content);
    void add(const std::string& name, std::string_view text) { add(name, SharedBytes{asBytes(text)}); }
    /// Writes the zip's directory, which completes the file.
    void finish();

private:
    AtomicFile& m_file;
    std::string m_root;
    std::string m_directory;
    std::uint64_t m_count = 0;
};

} // namespace halfwise
