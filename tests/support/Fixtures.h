#pragma once

#include "core/base/Error.h"
#include "core/checkpoint/safetensors/Safetensors.h"

#include <QTemporaryDir>
#include <QTest>

#include <fstream>
#include <sstream>

namespace halfwise::test {

/// A folder that goes with its test.
class Scratch
{
public:
    std::filesystem::path path(const std::string& name) const
    {
        return std::filesystem::path(m_folder.path().toStdString()) / name;
    }

    std::filesystem::path write(const std::string& name, std::string_view content) const
    {
        std::ofstream(path(name), std::ios::binary) << content;
        return path(name);
    }

    std::string read(const std::string& name) const
    {
        return (std::ostringstream() << std::ifstream(path(name), std::ios::binary).rdbuf()).str();
    }

    qsizetype fileCount() const { return QDir(m_folder.path()).entryList(QDir::Files | QDir::Hidden).size(); }

    /// A safetensors file of fp32 vectors.
    std::filesystem::path writeWeights(const std::string& name,
                                       const std::map<std::string, std::vector<float>>& tensors) const
    {
        std::vector<SafetensorsEntry> entries;
        entries.reserve(tensors.size());
        for (const auto& tensor : tensors)
            entries.push_back({tensor.first, DType::Fp32, {std::ssize(tensor.second)}, [&tensor](const auto& write) {
                                   write(std::as_bytes(std::span(tensor.second)));
                               }});
        writeSafetensors(path(name), std::move(entries), {{"owner", "test"}});
        return path(name);
    }

private:
    QTemporaryDir m_folder;
};

/// The message of the Error of this kind that `action` throws, or a description of what it did instead.
template <class Action>
QString refusal(const Action& action, Error::Kind kind = Error::Kind::BadInput)
{
    try {
        action();
    } catch (const Error& error) {
        return error.kind() == kind ? QString::fromUtf8(error.what()) : "an error of another kind";
    }
    return "no error";
}

} // namespace halfwise::test

#define VERIFY_CONTAINS(text, part)                                                                                    \
    do {                                                                                                               \
        const QString whole = (text);                                                                                  \
        QVERIFY2(whole.contains(part), qPrintable(whole));                                                             \
    } while (false)
