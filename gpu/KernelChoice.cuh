#pragma once

// Chooses a kernel and its grid for given views, on a device and on host threads alike.

#include "gpu/DistanceKernel.cuh"
#include "gpu/ScanKernel.cuh"

namespace halfwise::gpu {
namespace {

/// Calls `work` with the view's values as a pointer to their type.
template <class Work>
void withValues(const View& view, const Work& work)
{
    switch (view.dtype) {
    case DType::Fp16: return work(static_cast<const Fp16*>(view.data));
    case DType::Bf16: return work(static_cast<const Bf16*>(view.data));
    case DType::Fp32: return work(static_cast<const float*>(view.data));
    default: return work(static_cast<const double*>(view.data));
    }
}

/// Returns how many thread blocks to launch: enough for four loads a thread, and at most `residentBlocks` unless more
/// are needed to keep each block's 32-bit counts from overflowing.
inline unsigned blocksFor(const Walk& walk, std::size_t residentBlocks)
{
    const std::size_t wanted = (walk.packets > 0 ? walk.packets : walk.places) / (std::size_t{4} * kBlockThreads);
    return static_cast<unsigned>(std::max(std::min(wanted, residentBlocks), (walk.places >> 31U) + 1));
}

/// Implements `Kernels` through a `Launcher`, whose `launch(kernel, walk, arguments...)` runs `blocksFor` blocks of
/// `kBlockThreads` threads.
template <class Launcher>
class KernelsOn : public Kernels
{
public:
    explicit KernelsOn(Launcher launcher) : m_launcher(std::move(launcher)) {}

    void scan(const View& values, ScanRecord* record) override
    {
        const Walk walk = planWalk(values, values);
        if (walk.places > 0)
            withValues(values, [&](const auto* data) { launchScan(walk, data, record); });
    }

    void compare(const View& values, const View& reference, Deviation* record) override
    {
        const Walk walk = planWalk(values, reference);
        const double least = leastMagnitude(values.dtype);
        if (walk.places == 0)
            return;
        withValues(values, [&](const auto* got) {
            withValues(reference, [&](const auto* wanted) { launchDistance(walk, got, wanted, least, record); });
        });
    }

private:
    template <class Stored>
    void launchScan(const Walk& walk, const Stored* data, ScanRecord* record)
    {
        m_launcher.launch(walk.isAdjacent() ? &scanKernel<Stored, true> : &scanKernel<Stored, false>, walk, data,
                          record);
    }

    template <class Stored, class Reference>
    void launchDistance(const Walk& walk, const Stored* got, const Reference* wanted, double least, Deviation* record)
    {
        m_launcher.launch(&distanceKernel<Stored, Reference>, walk, got, wanted, least, record);
    }

    Launcher m_launcher;
};

} // namespace
} // namespace halfwise::gpu
