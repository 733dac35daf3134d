#include "core/engine/Scanner.h"

#include "gpu/DeviceScan.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/zeros.h>
#include <c10/core/DeviceGuard.h>
#include <c10/cuda/CUDAStream.h>

namespace halfwise {
namespace {

class CudaScanner : public Scanner
{
public:
    explicit CudaScanner(at::Device device) : m_device(device) {}

    Ticket add(const at::Tensor& tensor) override
    {
        const c10::DeviceGuard guard(m_device);
        if (m_count % kRecordsPerBuffer == 0)
            m_buffers.push_back(
                at::zeros({kRecordsPerBuffer * sizeof(gpu::ScanRecord)}, at::device(m_device).dtype(at::kByte)));
        auto* records = static_cast<gpu::ScanRecord*>(m_buffers.back().data_ptr());
        // The allocator reuses freed memory in the order of this stream, so a temporary copy outlives the kernel.
        const at::Tensor values = dense(tensor).to(m_device);
        gpu::enqueueScan(dtypeOf(values.scalar_type()), values.const_data_ptr(),
                         static_cast<std::size_t>(values.numel()), records + m_count % kRecordsPerBuffer,
                         c10::cuda::getCurrentCUDAStream(m_device.index()).stream());
        return m_count++;
    }

    Ticket compare(const at::Tensor& value, const at::Tensor& reference) override
    {
        return m_host->compare(value, reference);
    }

    std::vector<Deviation> collectDeviations() override { return m_host->collectDeviations(); }
    bool defers() const override { return true; }
    const Statistics* peek(Ticket /*ticket*/) const override { return nullptr; }

    std::vector<Statistics> collect() override
    {
        std::vector<Statistics> results;
        if (m_count == 0)
            return results;
        const auto used = static_cast<std::int64_t>(m_count * sizeof(gpu::ScanRecord));
        const at::Tensor copy = at::cat(m_buffers).narrow(0, 0, used).cpu();
        const auto* records = static_cast<const gpu::ScanRecord*>(copy.const_data_ptr());
        std::transform(records, records + m_count, std::back_inserter(results), gpu::toStatistics);
        m_buffers.clear();
        m_count = 0;
        return results;
    }

private:
    static constexpr std::size_t kRecordsPerBuffer = 512;

    at::Device m_device;
    std::unique_ptr<Scanner> m_host = makeHostScanner();
    std::vector<at::Tensor> m_buffers;
    std::size_t m_count = 0;
};

} // namespace

std::unique_ptr<Scanner> makeCudaScanner(at::Device device)
{
    return std::make_unique<CudaScanner>(device);
}

} // namespace halfwise
