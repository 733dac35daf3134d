#pragma once

#include "core/base/Moment.h"
#include "core/probe/Host.h"

#include <deque>
#include <unordered_map>

namespace halfwise::probe {

/// A line of the program's own Python. The file's name lives as long as the process, and is null for no line.
struct Line {
    const std::string* file = nullptr;
    int number = 0;

    std::string text() const { return file ? *file + ':' + std::to_string(number) : std::string(); }
};

/// Where an operator is called in a forward pass.
struct Place {
    static constexpr int kOutside = -1;

    int module = kOutside; ///< The module's index in the program's outline.
    const Operator* op = nullptr;
    Line line;
    std::uint64_t call = 0; ///< The number of the call of a model that this place is in, or that came last.
};

/// Where and when a value is made.
struct Site {
    Moment moment;
    Place place; ///< In the backward pass, the place of the operator whose derivative makes the value.
    const Operator* inner = nullptr; ///< In the backward pass, the operator within that derivative.
    Line innerLine;
    bool isCompiled = false; ///< True within compiled code, whose kernels write to tensors unseen.
    /// True between a backward pass and the next call of a model, where a program handles gradients or its next batch.
    bool followsBackward = false;
    bool followsExchange = false; ///< True in a backward pass that has had a collective, which may fill tensors unseen.
};

/// The forward places of the recent autograd nodes, which each thread numbers in sequence.
class NodePlaces
{
public:
    /// Notes the place of a thread's nodes from `first` up to before `end`.
    void add(std::uint64_t thread, std::uint64_t first, std::uint64_t end, std::size_t step, const Place& place);
    std::optional<Place> find(std::uint64_t thread, std::uint64_t node) const;
    /// Forgets the nodes that no backward pass from this step on is likely to reach.
    void forgetOld(std::size_t step);

private:
    struct Range {
        std::uint64_t first;
        std::uint64_t end;
        std::size_t step;
        Place place;
    };

    std::unordered_map<std::uint64_t, std::deque<Range>> m_threads;
};

} // namespace halfwise::probe
