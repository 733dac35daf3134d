#include "core/checkpoint/Conversion.h"

#include "core/base/Mappings.h"
#include "core/checkpoint/lowbit/PackedLayout.h"
#include "core/numeric/Convert.h"

#include <algorithm>
#include <utility>

namespace halfwise {
namespace {

/// Returns the converted piece, which lies in `buffer`.
Bytes convertPiece(Bytes piece, DType from, DType to, std::vector<std::byte>& buffer, std::uint64_t& overflows)
{
    const std::size_t count = piece.size() / byteWidth(from);
    buffer.resize(std::max(buffer.size(), count * byteWidth(to)));
    overflows += convertValues(from, piece.data(), to, buffer.data(), count);
    return Bytes(buffer).first(count * byteWidth(to));
}

} // namespace

std::uint64_t ExportedTensor::byteCount() const
{
    return quantisation ? packedByteCount(quantisation->format, dtype, stored->data.shape)
                        : byteSize(dtype, stored->data.count());
}

std::vector<std::string> ExportedTensor::keysInFile() const
{
    if (!quantisation)
        return {key};
    std::vector<std::string> keys;
    for (const PackedPart& part : packedPartsOf(quantisation->format, dtype, stored->data.shape))
        keys.push_back(key.substr(0, key.rfind('.') + 1).append(part.name));
    return keys;
}

Conversion::Conversion(std::vector<ExportedTensor> tensors, bool allowOverflow, std::string stage,
                       const Progress& progress)
    : m_tensors(std::move(tensors)), m_allowOverflow(allowOverflow), m_stage(std::move(stage)), m_progress(progress)
{
    for (const ExportedTensor& tensor : m_tensors)
        m_total += static_cast<double>(tensor.stored->data.byteCount());
}

std::vector<std::size_t> Conversion::firstOfTies() const
{
    std::map<std::pair<std::size_t, DType>, std::size_t> seen;
    std::vector<std::size_t> first;
    for (const ExportedTensor& tensor : m_tensors) {
        const std::size_t own = first.size();
        first.push_back(tensor.identity ? seen.try_emplace({*tensor.identity, tensor.dtype}, own).first->second : own);
    }
    return first;
}

void Conversion::produce(const TensorData& data, DType dtype, const ByteSink& write)
{
    data.read([&](Bytes piece) {
        advance(piece.size());
        std::uint64_t overflows = 0;
        const Bytes result = data.dtype == dtype ? piece : convertPiece(piece, data.dtype, dtype, m_buffer, overflows);
        if (overflows > 0)
            examine();
        if (!m_overflows.empty() && !m_allowOverflow)
            throw Refusal();
        write(result);
        releasePages(piece);
    });
}

void Conversion::advance(std::uint64_t bytes)
{
    constexpr double kLeastStep = 0.002;
    m_progress.throwIfCancelled();
    if (const double fraction = std::min(m_done / std::max(m_total, 1.0), 1.0); fraction >= m_reported + kLeastStep)
        m_progress.report(m_reported = fraction, m_stage);
    m_done += static_cast<double>(bytes);
}

void Conversion::examine()
{
    if (std::exchange(m_isExamined, true))
        return;
    std::vector<std::byte> buffer;
    double done = 0;
    for (const ExportedTensor& tensor : m_tensors) {
        const TensorData& data = tensor.stored->data;
        std::uint64_t overflows = 0;
        if (tensor.dtype != data.dtype && limitsOf(tensor.dtype).largest < limitsOf(data.dtype).largest)
            data.read([&](Bytes piece) {
                m_progress.report(done / m_total, "Checking the weights");
                done += static_cast<double>(piece.size());
                convertPiece(piece, data.dtype, tensor.dtype, buffer, overflows);
                releasePages(piece);
            });
        if (overflows > 0)
            m_overflows.push_back({tensor.key, tensor.dtype, overflows});
    }
}

} // namespace halfwise
