#pragma once

#include "core/base/Error.h"
#include "core/base/MappedFile.h"
#include "core/checkpoint/Limits.h"

#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

namespace halfwise {

/// One value of a pickle. Nothing is imported or called: a call is kept as a record of what would have been called.
struct PickleValue {
    enum class Kind : std::uint8_t { Other, Integer, Real, Text, Global, Sequence, Dictionary, Call, Reference };
    using Values = std::vector<const PickleValue*>;

    Kind kind = Kind::Other;
    std::int64_t integer = 0; ///< the bits of a Real
    std::string_view text;    ///< of a Text; the name of a Global and of a Call's callee
    std::string_view module;  ///< of that name
    /// A Sequence's elements, or what was appended to a Call's result.
    Values items;
    /// A Dictionary's keys and values in turn, or those that were set on a Call's result.
    Values entries;
    const PickleValue* arguments = nullptr; ///< a Call's, or a Reference's identifier
    const PickleValue* state = nullptr;     ///< what a Call's result was built from afterwards
    /// The instructions that make a Reference, or the first two elements of a tuple of over three.
    std::uint32_t headBegin = 0;
    std::uint32_t headEnd = 0;

    bool isContainer() const { return kind == Kind::Sequence || kind == Kind::Dictionary || kind == Kind::Call; }
    /// An element, or a value of no kind.
    const PickleValue& operator[](std::size_t index) const;
    /// The value under a key, or a value of no kind.
    const PickleValue& find(std::string_view key) const;
    /// Of a tuple, a list or a torch.Size. -1 stands for anything else, and no shape or stride may have that.
    std::vector<std::int64_t> integers() const;
};

/// The instructions from `begin` to `end`, which leave some values on the stack, and others that leave as many.
struct PickleEdit {
    std::size_t begin;
    std::size_t end;
    std::string replacement;
};

/// Reads the binary protocols, 1 to 5. Values may be shared, and may contain themselves. Their texts lie in `content`.
class Pickle
{
public:
    /// `content` may go on after the pickle. One whose values would take over `memoryLimit` bytes is refused.
    Pickle(SharedBytes content, std::string subject, std::uint64_t memoryLimit = kMaxPickleMemory);
    Pickle(const Pickle&) = delete;
    Pickle& operator=(const Pickle&) = delete;

    const PickleValue& root() const { return *m_root; }
    /// In the order in which they were made.
    const std::deque<PickleValue>& values() const { return m_values; }
    /// In bytes.
    std::size_t size() const { return m_content.bytes.size(); }

    /// A copy in which everything else stays instruction for instruction, so that unknown objects survive.
    std::string edited(std::vector<PickleEdit> edits) const;
    Error cannotBeEdited() const;

private:
    class Machine;

    SharedBytes m_content;
    std::string m_subject;
    std::deque<PickleValue> m_values;
    std::unordered_map<std::uint64_t, PickleValue*> m_memo;
    const PickleValue* m_root = nullptr;
};

} // namespace halfwise
