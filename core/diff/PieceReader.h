#pragma once

#include "core/checkpoint/TensorData.h"

#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

namespace halfwise {

/// Hands out a tensor's values on request. `TensorData::read` pushes its pieces, so two tensors cannot be read side by
/// side on one thread. Large tensors that are not in place are therefore read on a second thread, the same for all.
class PieceReader
{
public:
    PieceReader() = default;
    ~PieceReader();
    PieceReader(const PieceReader&) = delete;
    PieceReader& operator=(const PieceReader&) = delete;

    /// Returns whether a tensor can be read with no copy and no thread.
    static bool isInPlace(const TensorData& data) { return !data.decode && data.isRowMajor(); }

    /// Begins a tensor, which must outlive this reader. The one before it must be finished.
    void start(const TensorData& data);
    /// Returns up to `limit` of the next bytes, which stay valid until the next call. Throws what reading throws.
    Bytes take(std::size_t limit);
    /// Ends a tensor whose bytes have all been taken. Throws if it fails its checksum.
    void finish();

private:
    struct Abandoned {
    };

    void serve();
    /// Lets the thread go on, and returns its next piece, or nothing at the tensor's end.
    Bytes nextFromThread();

    Bytes m_rest;  ///< What has not been taken of the current piece.
    Bytes m_taken; ///< What was taken last, whose pages the next call releases.
    std::vector<std::byte> m_small;
    bool m_usesThread = false;

    std::mutex m_mutex; ///< Guards the members below. The two threads take turns, and never run at once.
    std::condition_variable m_turnChanged;
    bool m_isThreadsTurn = false;
    bool m_quits = false;
    const TensorData* m_data = nullptr;
    Bytes m_offered;
    std::exception_ptr m_failure;
    std::thread m_thread;
};

} // namespace halfwise
