#pragma once

#include "core/engine/device/Scanner.h"

namespace halfwise {

/// Takes statistics without reading any values twice. It knows them again in another view of the same places, in a
/// broadcast, and in the copies that it is told of. Its tickets are its own, and not the scanner's.
class ScanOnce
{
public:
    using Ticket = Scanner::Ticket;

    explicit ScanOnce(const Scanner::Factory& factory) : m_scanner(factory()) {}

    Ticket add(const at::Tensor& tensor);
    /// For a tensor that holds all values of the sources, unchanged and each equally often.
    Ticket addCopy(const at::Tensor& copy, const std::vector<at::Tensor>& sources);

    /// Absent if the scanner defers.
    std::optional<Statistics> peek(Ticket ticket) const;
    /// Every result, by ticket.
    std::vector<Statistics> collect();
    Scanner& scanner() const { return *m_scanner; }

private:
    /// Which values a tensor covers, in whatever order and however often.
    struct Places {
        const void* storage;
        at::ScalarType type;
        std::int64_t offset;
        std::vector<std::pair<std::int64_t, std::int64_t>> runs; ///< stride and length, the shortest stride first

        explicit Places(const at::Tensor& tensor);
        std::int64_t count() const;
        bool operator<(const Places& other) const
        {
            return std::tie(storage, type, offset, runs) <
                   std::tie(other.storage, other.type, other.offset, other.runs);
        }
    };

    /// Scans of the scanner, each with the times that it counts.
    using Parts = std::vector<std::pair<Scanner::Ticket, std::int64_t>>;

    struct Known {
        c10::weak_intrusive_ptr<c10::StorageImpl> storage; ///< keeps the address from being used again
        std::int64_t version;
        Ticket ticket;
    };

    /// Absent unless these very values were seen.
    std::optional<Ticket> find(const at::Tensor& tensor, const Places& places) const;
    Ticket remember(const at::Tensor& tensor, const Places& places, Parts parts);
    Ticket issue(Parts parts);
    void append(Parts& parts, Ticket ticket, std::int64_t times) const;

    std::unique_ptr<Scanner> m_scanner;
    std::vector<Parts> m_tickets;
    std::map<Places, Known> m_known;
};

} // namespace halfwise
