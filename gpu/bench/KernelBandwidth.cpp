// Times both kernels beside a copy on the first GPU, and prints a Markdown table.

#include "gpu/DeviceProgram.h"
#include "gpu/Walk.h"

#include <cstdlib>
#include <random>

using namespace halfwise;
using namespace halfwise::gpu;

namespace {

enum class Values { Normal, Gradients, Masked };

constexpr std::int64_t kSide = 1024;
constexpr std::int64_t kSquare = kSide * kSide;

/// A square of values as `dtype` holds them. The mask is a causal one, which takes half of them.
std::vector<std::byte> makeSquare(Values kind, DType dtype)
{
    std::mt19937_64 random(1);
    std::normal_distribution<double> normal(0, kind == Values::Gradients ? 1e-5 : 1);
    std::vector<std::byte> bytes(kSquare * widthOf(dtype));
    for (std::int64_t i = 0; i < kSquare; ++i) {
        const double value = kind == Values::Masked && i % kSide > i / kSide ? -Statistics::kInfinity : normal(random);
        const auto store = [&](auto stored) { std::memcpy(&bytes[i * sizeof stored], &stored, sizeof stored); };
        if (isHalf(dtype))
            store(dtype == DType::Fp16 ? toFp16(narrowToOdd(value)) : toBf16(narrowToOdd(value)));
        else if (dtype == DType::Fp32)
            store(static_cast<float>(value));
        else
            store(value);
    }
    return bytes;
}

/// The median time of some work on the default stream, after one run that is not counted.
template <class Work>
double secondsFor(const Work& work, int repeats = 4)
{
    std::array<cudaEvent_t, 12> marks{};
    for (cudaEvent_t& mark : marks)
        checkCuda(cudaEventCreate(&mark));
    for (cudaEvent_t mark : marks) {
        for (int i = 0; i < repeats; ++i)
            work();
        checkCuda(cudaEventRecord(mark));
    }
    checkCuda(cudaEventSynchronize(marks.back()));
    std::array<float, marks.size() - 1> milliseconds{};
    for (std::size_t i = 0; i < milliseconds.size(); ++i)
        checkCuda(cudaEventElapsedTime(&milliseconds.at(i), marks.at(i), marks.at(i + 1)));
    for (cudaEvent_t mark : marks)
        checkCuda(cudaEventDestroy(mark));
    std::sort(milliseconds.begin(), milliseconds.end());
    return milliseconds[milliseconds.size() / 2] / 1e3 / repeats;
}

class Benchmark
{
public:
    Benchmark(std::unique_ptr<Kernels> kernels, std::size_t bytes) : m_kernels(std::move(kernels)), m_bytes(bytes) {}

    void print(const char* gpu)
    {
        m_copyRate =
            2 * static_cast<double>(m_bytes) / secondsFor([&] {
                checkCuda(cudaMemcpyAsync(m_reference.get(), m_values.get(), m_bytes, cudaMemcpyDeviceToDevice));
            });
        std::printf("%s copies %zu MiB at %.0f GB/s, reads and writes together. The kernels read at this share of it.\n"
                    "A distance is from fp32 for fp16 and bf16, and otherwise from fp64.\n\n"
                    "| Kernel | Values | fp16 | bf16 | fp32 | fp64 |\n|---|---|---|---|---|---|\n",
                    gpu, m_bytes >> 20U, m_copyRate / 1e9);
        const std::pair<Values, const char*> kinds[] = {{Values::Normal, "Normal"},
                                                        {Values::Gradients, "Gradient-sized (1e-5)"},
                                                        {Values::Masked, "Half of them -inf"}};
        for (const auto& kind : kinds)
            printRow("Scan", kind.second, [&](DType dtype) { return scanRate(kind.first, dtype, kSide); });
        printRow("Scan", "Normal, 512 of each 1024", [&](DType dtype) { return scanRate(Values::Normal, dtype, 512); });
        printRow("Scan", "Normal, 511 of each 1024", [&](DType dtype) { return scanRate(Values::Normal, dtype, 511); });
        for (const auto& kind : kinds)
            printRow("Distance", kind.second, [&](DType dtype) { return distanceRate(kind.first, dtype); });

        const View small = filled(m_values.get(), Values::Normal, DType::Fp16, 1);
        const View row{small.dtype, small.data, {kSide}, {1}};
        std::printf("\nA scan of %d values takes %.1f microseconds.\n", static_cast<int>(kSide),
                    1e6 * secondsFor([&] { m_kernels->scan(row, record<ScanRecord>()); }, 200));
    }

private:
    template <class Rate>
    void printRow(const char* kernel, const char* values, const Rate& rate) const
    {
        std::printf("| %s | %s |", kernel, values);
        for (const DType dtype : kPlanDTypes)
            std::printf(" %.0f%% |", 100 * rate(dtype) / m_copyRate);
        std::puts("");
    }

    /// In bytes a second, over the first `columns` values of each row.
    double scanRate(Values kind, DType dtype, std::int64_t columns)
    {
        View view = filled(m_values.get(), kind, dtype, squaresOf(dtype));
        view.sizes[1] = columns;
        return bytesOf(view) / secondsFor([&] { m_kernels->scan(view, record<ScanRecord>()); });
    }

    double distanceRate(Values kind, DType dtype)
    {
        const DType wide = isHalf(dtype) ? DType::Fp32 : DType::Fp64;
        const View values = filled(m_values.get(), kind, dtype, squaresOf(wide));
        const View reference = filled(m_reference.get(), kind, wide, squaresOf(wide));
        return (bytesOf(values) + bytesOf(reference)) /
               secondsFor([&] { m_kernels->compare(values, reference, record<Deviation>()); });
    }

    static View filled(std::byte* memory, Values kind, DType dtype, std::size_t squares)
    {
        const std::vector<std::byte> square = makeSquare(kind, dtype);
        for (std::size_t i = 0; i < squares; ++i)
            copyInOrder(memory + i * square.size(), i == 0 ? square.data() : memory, square.size());
        return {dtype, memory, {static_cast<std::int64_t>(squares) * kSide, kSide}, {kSide, 1}};
    }

    static double bytesOf(const View& view)
    {
        return static_cast<double>(view.sizes[0] * view.sizes[1]) * static_cast<double>(widthOf(view.dtype));
    }

    std::size_t squaresOf(DType dtype) const { return m_bytes / (kSquare * widthOf(dtype)); }

    /// Nothing reads it, so both kinds can share the memory.
    template <class Record>
    Record* record() const
    {
        return reinterpret_cast<Record*>(m_record.get());
    }

    std::unique_ptr<Kernels> m_kernels;
    std::size_t m_bytes;
    std::shared_ptr<std::byte> m_values = zerosOnDevice(m_bytes);
    std::shared_ptr<std::byte> m_reference = zerosOnDevice(m_bytes);
    std::shared_ptr<std::byte> m_record = zerosOnDevice(std::max(sizeof(ScanRecord), sizeof(Deviation)));
    double m_copyRate = 0;
};

} // namespace

int main(int argc, char** argv)
{
    char* rest = nullptr;
    const long mebibytes = argc == 2 ? std::strtol(argv[1], &rest, 10) : 1024;
    if (argc > 2 || (rest && *rest != '\0') || mebibytes < 8 || mebibytes > 1L << 20) {
        std::fputs(
            "Usage: KernelBandwidth [MiB]\nIt takes two buffers of that size: 1024 by default, and at least 8.\n",
            stderr);
        return 2;
    }
    return runOnFirstGpu([&](std::unique_ptr<Kernels> kernels, const cudaDeviceProp& gpu) {
        Benchmark(std::move(kernels), static_cast<std::size_t>(mebibytes) << 20U).print(gpu.name);
        return 0;
    });
}
