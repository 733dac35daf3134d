#pragma once

// Enough of CUDA's execution model to run a kernel's body on a CPU: a host thread per CUDA thread, a block at a time.

#include <pthread.h>

#include <atomic>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <thread>
#include <vector>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): these are CUDA's names
#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(threads)
#define __shared__ static

using std::fabs;
using std::fmax;
using std::fmin;

struct uint2 {
    unsigned x, y;
};

struct uint4 {
    unsigned x, y, z, w;
};

struct HostIndex {
    unsigned x = 0;
};

inline thread_local HostIndex threadIdx;
inline thread_local HostIndex blockIdx;
inline thread_local HostIndex gridDim;

/// A thread barrier that sleeps at once, where std::barrier spins. That suits hundreds of threads on a few cores.
class HostBarrier
{
public:
    explicit HostBarrier(unsigned threads = 32) { pthread_barrier_init(&m_barrier, nullptr, threads); }
    HostBarrier(const HostBarrier&) = delete;
    ~HostBarrier() { pthread_barrier_destroy(&m_barrier); }

    void wait() { pthread_barrier_wait(&m_barrier); }

private:
    pthread_barrier_t m_barrier{};
};

struct HostBlock {
    HostBarrier everyone;
    std::vector<HostBarrier> warps;
    /// Two buffers that warp shuffles alternate between, so none overwrites what a slower lane has yet to read.
    std::vector<double> offered[2];
};

struct HostThread {
    HostBlock* block = nullptr;
    unsigned shuffles = 0;
    /// The counter with pending additions. Consecutive atomic additions to it are merged, since CUDA too makes them
    /// visible only at a barrier.
    std::uint32_t* counter = nullptr;
    std::uint32_t owed = 0;

    void settle()
    {
        if (counter)
            std::atomic_ref(*counter).fetch_add(owed);
        counter = nullptr;
        owed = 0;
    }
};

inline thread_local HostThread hostThread;

inline void __syncthreads()
{
    hostThread.settle();
    hostThread.block->everyone.wait();
}

inline double __shfl_xor_sync(unsigned /*lanes*/, double value, int distance)
{
    std::vector<double>& offered = hostThread.block->offered[hostThread.shuffles++ % 2];
    offered[threadIdx.x] = value;
    hostThread.block->warps[threadIdx.x / 32].wait();
    return offered[threadIdx.x ^ static_cast<unsigned>(distance)];
}

/// Loads a word, and fails for a misaligned address as a device would.
template <class Word>
Word __ldg(const Word* address)
{
    if (reinterpret_cast<std::uintptr_t>(address) % sizeof(Word) != 0)
        std::abort();
    Word word;
    std::memcpy(&word, address, sizeof word);
    return word;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

inline void atomicAdd(std::uint32_t* address, std::uint32_t value)
{
    if (address != hostThread.counter) {
        hostThread.settle();
        hostThread.counter = address;
    }
    hostThread.owed += value;
}

template <class T>
void atomicAdd(T* address, T value)
{
    std::atomic_ref<T>(*address).fetch_add(value);
}

template <class T>
void atomicMax(T* address, T value)
{
    std::atomic_ref<T> target(*address);
    for (T seen = target.load(); seen < value && !target.compare_exchange_weak(seen, value);) {
    }
}

namespace halfwise::gpu {

// Inline forms of the minimum and maximum, since calls into the C library would take most of the time. They ignore a
// NaN, as CUDA's do.

inline float fminf(float a, float b)
{
    return a < b || std::isnan(b) ? a : b;
}

inline float fmaxf(float a, float b)
{
    return a > b || std::isnan(b) ? a : b;
}

inline float fmaf(float a, float b, float c)
{
    return static_cast<float>(static_cast<double>(a) * b + c);
}

} // namespace halfwise::gpu

/// Runs kernels on the host threads of one block. The threads serve every launch, since a program that links LibTorch
/// starts threads slowly.
class HostDevice
{
public:
    explicit HostDevice(unsigned threads)
        : m_block{HostBarrier(threads),
                  std::vector<HostBarrier>(threads / 32),
                  {std::vector<double>(threads), std::vector<double>(threads)}},
          m_withCaller(threads + 1)
    {
        for (unsigned thread = 0; thread < threads; ++thread)
            m_threads.emplace_back([this, thread] { serve(thread); });
    }

    ~HostDevice()
    {
        m_body = nullptr;
        m_withCaller.wait();
    }

    /// Runs `body` for each block, and returns when all are done. Launches must not overlap, since a kernel's shared
    /// memory is a static variable.
    void launch(unsigned blocks, const std::function<void()>& body)
    {
        m_blocks = blocks;
        m_body = &body;
        m_withCaller.wait();
        m_withCaller.wait();
    }

private:
    void serve(unsigned thread)
    {
        hostThread.block = &m_block;
        threadIdx.x = thread;
        for (m_withCaller.wait(); m_body; m_withCaller.wait()) {
            gridDim.x = m_blocks;
            for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) {
                if (blockIdx.x > 0)
                    __syncthreads(); // this block reuses the shared memory of the last
                (*m_body)();
            }
            m_withCaller.wait();
        }
    }

    HostBlock m_block;
    HostBarrier m_withCaller; ///< Where the worker threads meet the caller at the start and end of each kernel launch.
    unsigned m_blocks = 0;
    const std::function<void()>* m_body = nullptr; ///< The kernel to run. Null tells the threads to exit.
    std::vector<std::jthread> m_threads;
};
