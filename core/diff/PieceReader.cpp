#include "core/diff/PieceReader.h"

#include <stdexcept>
#include <utility>

namespace halfwise {

PieceReader::~PieceReader()
{
    if (!m_thread.joinable())
        return;
    {
        const std::lock_guard lock(m_mutex);
        m_quits = m_isThreadsTurn = true;
    }
    m_turnChanged.notify_one();
    m_thread.join();
}

void PieceReader::start(const TensorData& data)
{
    m_usesThread = !isInPlace(data) && data.byteCount() > kPieceBytes;
    m_rest = {};
    if (m_usesThread) {
        m_data = &data;
        if (!m_thread.joinable())
            m_thread = std::thread(&PieceReader::serve, this);
    } else if (isInPlace(data)) {
        data.verify();
        m_rest = data.bytes;
    } else {
        m_small.clear();
        data.read([&](Bytes piece) { m_small.insert(m_small.end(), piece.begin(), piece.end()); });
        m_rest = m_small;
    }
}

Bytes PieceReader::take(std::size_t limit)
{
    releasePages(std::exchange(m_taken, {}));
    if (m_rest.empty() && m_usesThread)
        m_rest = nextFromThread();
    if (m_rest.empty())
        throw std::logic_error("A tensor has fewer values than its shape says.");
    m_taken = m_rest.first(std::min(limit, m_rest.size()));
    m_rest = m_rest.subspan(m_taken.size());
    return m_taken;
}

void PieceReader::finish()
{
    releasePages(std::exchange(m_taken, {}));
    while (m_usesThread)
        nextFromThread();
}

Bytes PieceReader::nextFromThread()
{
    std::unique_lock lock(m_mutex);
    m_isThreadsTurn = true;
    m_turnChanged.notify_one();
    m_turnChanged.wait(lock, [&] { return !m_isThreadsTurn; });
    m_usesThread = !m_offered.empty();
    if (m_failure)
        std::rethrow_exception(std::exchange(m_failure, nullptr));
    return m_offered;
}

void PieceReader::serve()
{
    std::unique_lock lock(m_mutex);
    const auto awaitTurn = [&] {
        m_turnChanged.wait(lock, [&] { return m_isThreadsTurn; });
        return !m_quits;
    };
    const auto offer = [&](Bytes piece) {
        m_offered = piece;
        m_isThreadsTurn = false;
        m_turnChanged.notify_one();
    };
    while (awaitTurn()) {
        try {
            m_data->read([&](Bytes piece) {
                if (piece.empty())
                    return;
                offer(piece);
                if (!awaitTurn())
                    throw Abandoned();
            });
        } catch (const Abandoned&) {
            return;
        } catch (...) {
            m_failure = std::current_exception();
        }
        if (m_quits)
            return;
        offer({});
    }
}

} // namespace halfwise
