#pragma once

#include "core/base/Error.h"
#include "core/base/MappedFile.h"
#include "core/checkpoint/Limits.h"

#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

namespace halfwise {

/// One value of a pickle. Nothing is imported or called: a call is kept as its callee's name and its arguments.
struct PickleValue {
    enum class Kind : std::uint8_t { Other, Integer, Real, Text, Global, Sequence, Dictionary, Call, Reference };
    using Values = std::vector<const PickleValue*>;

    Kind kind = Kind::Other;
    std::int64_t integer = 0; ///< The pickled integer, or the bits of the pickled float, according to `kind`.
    std::string_view text;    ///< The pickled string, or the name of the pickled global or called function.
    std::string_view module;  ///< The Python module of the pickled global or called function.
    /// The elements of a pickled sequence, or those that the pickle appends to a call's result.
    Values items;
    /// The keys and values, alternating, of a pickled dict, or those that the pickle sets on a call's result.
    Values entries;
    const PickleValue* arguments = nullptr; ///< A pickled call's arguments, or a reference's persistent ID.
    const PickleValue* state = nullptr;     ///< The state that the pickle's BUILD gives to a call's result.
    /// The start of the pickle bytes that an export replaces to change a dtype: the instructions that make a persistent
    /// reference, or the first two elements of a tuple of more than three.
    std::uint32_t headBegin = 0;
    std::uint32_t headEnd = 0;

    bool isContainer() const { return kind == Kind::Sequence || kind == Kind::Dictionary || kind == Kind::Call; }
    /// Returns a Sequence's element, or a value of the kind Other if there is none.
    const PickleValue& operator[](std::size_t index) const;
    /// Returns a Dictionary's value under a key, or a value of the kind Other if there is none.
    const PickleValue& find(std::string_view key) const;
    /// Returns the integers of a tuple, a list or a torch.Size. Anything else becomes -1, which no shape or stride may
    /// be.
    std::vector<std::int64_t> integers() const;
};

/// Replaces a pickle's instructions from byte `begin` to `end` by others that leave as many values on the stack.
struct PickleEdit {
    std::size_t begin;
    std::size_t end;
    std::string replacement;
};

/// A parsed pickle in one of the binary protocols, 1 to 5. Its values may be shared and may contain themselves, and
/// their texts point into the pickle's bytes.
class Pickle
{
public:
    /// Parses the pickle at the start of `content`. Throws if its values would take over `memoryLimit` bytes.
    Pickle(SharedBytes content, std::string subject, std::uint64_t memoryLimit = kMaxPickleMemory);
    Pickle(const Pickle&) = delete;
    Pickle& operator=(const Pickle&) = delete;

    const PickleValue& root() const { return *m_root; }
    /// Returns all of the pickle's values, in the order in which its instructions made them.
    const std::deque<PickleValue>& values() const { return m_values; }
    /// Returns the pickle's length in bytes.
    std::size_t size() const { return m_content.bytes.size(); }

    /// Returns the pickle's bytes with the edits made. All other instructions are copied, so unknown objects survive.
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
