#pragma once

#include "core/engine/device/Scanner.h"
#include "core/engine/exec/Tensors.h"

namespace halfwise {

/// Wraps a scanner so that no values are read twice. It recognises them in another view of the same memory, in a
/// broadcast, and in the copies given to `addCopy`. Its tickets are separate from the scanner's.
class ScanOnce
{
public:
    using Ticket = Scanner::Ticket;

    explicit ScanOnce(const Scanner::Factory& factory) : m_scanner(factory()) {}

    Ticket add(const at::Tensor& tensor);
    /// Adds a tensor that holds all values of `sources`, unchanged and each equally often, reusing their statistics.
    Ticket addCopy(const at::Tensor& copy, const std::vector<at::Tensor>& sources);

    /// Returns one tensor's statistics, or nothing if the scanner defers its results.
    std::optional<Statistics> peek(Ticket ticket) const;
    /// Returns the statistics of every tensor that was added, indexed by ticket.
    std::vector<Statistics> collect();
    Scanner& scanner() const { return *m_scanner; }

private:
    /// The elements of a storage that a tensor covers, regardless of their order and of repeats.
    struct Places {
        const void* storage;
        at::ScalarType type;
        std::int64_t offset;
        std::vector<std::pair<std::int64_t, std::int64_t>> runs; ///< The tensor's axes as (stride, length), by stride.

        explicit Places(const at::Tensor& tensor);
        std::int64_t count() const;
        bool operator<(const Places& other) const
        {
            return std::tie(storage, type, offset, runs) <
                   std::tie(other.storage, other.type, other.offset, other.runs);
        }
    };

    /// The scanner's tickets whose statistics add up to one tensor's, each with the number of times that it counts.
    using Parts = std::vector<std::pair<Scanner::Ticket, std::int64_t>>;

    struct Known {
        c10::weak_intrusive_ptr<c10::StorageImpl> storage; ///< Keeps the storage's address from being reused.
        std::int64_t version;
        Ticket ticket;
    };

    /// Returns the ticket of an earlier scan of the same, unchanged elements, if there is one.
    std::optional<Ticket> find(const at::Tensor& tensor, const Places& places) const;
    Ticket remember(const at::Tensor& tensor, const Places& places, Parts parts);
    Ticket issue(Parts parts);
    void append(Parts& parts, Ticket ticket, std::int64_t times) const;

    std::unique_ptr<Scanner> m_scanner;
    std::vector<Parts> m_tickets;
    std::map<Places, Known> m_known;
};

} // namespace halfwise
