#include "core/checkpoint/torch/Pickle.h"

#include "core/base/Text.h"
#include "core/checkpoint/ByteOrder.h"
#include "core/checkpoint/Limits.h"
#include "core/checkpoint/torch/PickleOps.h"

#include <array>
#include <charconv>
#include <unordered_set>

namespace halfwise {
namespace {

using Kind = PickleValue::Kind;

const PickleValue kNothing;
constexpr std::uint64_t kInstructionsPerCheck = 1024;

std::int64_t signedNumber(std::string_view bytes)
{
    const std::size_t unused = !bytes.empty() && bytes.size() < 8 ? 64 - 8 * bytes.size() : 0;
    return static_cast<std::int64_t>(fromLittleEndian(bytes) << unused) >> unused;
}

std::int64_t decimalNumber(std::string_view digits)
{
    std::int64_t value = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), value);
    return value;
}

} // namespace

const PickleValue& PickleValue::operator[](std::size_t index) const
{
    return index < items.size() ? *items[index] : kNothing;
}

const PickleValue& PickleValue::find(std::string_view key) const
{
    for (std::size_t index = 0; index < entries.size(); index += 2) {
        if (entries[index]->kind == Kind::Text && entries[index]->text == key)
            return *entries[index + 1];
    }
    return kNothing;
}

std::vector<std::int64_t> PickleValue::integers() const
{
    const PickleValue& sequence = kind == Kind::Call ? (*arguments)[0] : *this;
    if (sequence.kind != Kind::Sequence || sequence.items.size() > kMaxDimensions)
        return {-1};
    std::vector<std::int64_t> values;
    values.reserve(sequence.items.size());
    for (const PickleValue* item : sequence.items)
        values.push_back(item->kind == Kind::Integer ? item->integer : -1);
    return values;
}

/// The stack machine that Python's pickletools module documents.
class Pickle::Machine
{
public:
    Machine(Pickle& pickle, std::uint64_t memoryLimit)
        : m_pickle(pickle), m_reader(asText(pickle.m_content.bytes).substr(0, kMaxPickleBytes), pickle.m_subject),
          m_memoryLimit(memoryLimit)
    {
    }

    void run()
    {
        while ((m_op = m_reader.next()).code != '.') {
            m_begin = static_cast<std::uint32_t>(m_op.begin);
            if (!readScalar() && !readContainer() && !readObject())
                readControl();
            if (++m_instructions % kInstructionsPerCheck == 0)
                checkCost();
        }
        m_pickle.m_root = pop(1)[0];
        m_pickle.m_content.bytes = m_pickle.m_content.bytes.first(m_op.end);
    }

private:
    struct Slot {
        PickleValue* value;
        std::uint32_t begin; ///< the first instruction that went into it
    };

    struct Mark {
        std::size_t depth;
        std::uint32_t begin;
    };

    bool readScalar()
    {
        const std::string_view argument = m_op.argument;
        switch (m_op.code) {
        case 'N':
        case 'F':
        case '\x82':
        case '\x83':
        case '\x84': push(Kind::Other); break;
        case 'G':
            push(Kind::Real).integer = static_cast<std::int64_t>(__builtin_bswap64(fromLittleEndian(argument)));
            break;
        case '\x88': pushInteger(1); break;
        case '\x89': pushInteger(0); break;
        case 'K':
        case 'M': pushInteger(static_cast<std::int64_t>(fromLittleEndian(argument))); break;
        case 'J':
        case '\x8a':
        case '\x8b': pushInteger(signedNumber(argument)); break;
        case 'I':
        case 'L': pushInteger(decimalNumber(argument)); break;
        case 'U':
        case 'C':
        case 'T':
        case 'B':
        case 'X':
        case '\x8c':
        case '\x8d':
        case '\x8e':
        case '\x96': push(Kind::Text).text = argument; break;
        default: return false;
        }
        return true;
    }

    bool readContainer()
    {
        switch (m_op.code) {
        case ')':
        case ']':
        case '\x8f': push(Kind::Sequence); break;
        case '}': push(Kind::Dictionary); break;
        case 't':
        case 'l':
        case '\x91': pushMarkedSequence(); break;
        case '\x85': pushSequence(pop(1)); break;
        case '\x86': pushSequence(pop(2)); break;
        case '\x87': pushSequence(pop(3)); break;
        case 'a': extend(&PickleValue::items, pop(1)); break;
        case 'e':
        case '\x90': extend(&PickleValue::items, popToMark()); break;
        case 's': extend(&PickleValue::entries, pop(2)); break;
        case 'u': extend(&PickleValue::entries, popToMark()); break;
        case 'd': {
            const PickleValue::Values entries = popToMark();
            push(Kind::Dictionary);
            extend(&PickleValue::entries, entries);
            break;
        }
        default: return false;
        }
        return true;
    }

    bool readObject()
    {
        const std::size_t lineEnd = m_op.argument.find('\n');
        switch (m_op.code) {
        case 'c': pushNamed(Kind::Global, m_op.argument.substr(0, lineEnd), m_op.argument.substr(lineEnd + 1)); break;
        case '\x93': {
            const auto names = pop(2);
            pushNamed(Kind::Global, names[0]->text, names[1]->text);
            break;
        }
        case 'R':
        case '\x81':
        case '\x92': {
            const auto parts = pop(m_op.code == '\x92' ? 3 : 2);
            // The format from before the zip refers to a module's class as ("module", class, file, source).
            const PickleValue& callee = parts[0]->kind == Kind::Reference ? (*parts[0]->arguments)[1] : *parts[0];
            pushNamed(Kind::Call, callee.module, callee.text).arguments = parts[1];
            break;
        }
        case 'i':
        case 'o': { // an instance of a class of Python 2
            pushSequence(popToMark());
            const PickleValue* parts = pop(1)[0];
            push(Kind::Call).arguments = parts;
            break;
        }
        case 'b': {
            const PickleValue* state = pop(1)[0];
            container().state = state;
            break;
        }
        case 'Q': {
            const PickleValue* identifier = pop(1)[0];
            push(Kind::Reference).arguments = identifier;
            top().headBegin = m_begin;
            top().headEnd = static_cast<std::uint32_t>(m_op.end);
            break;
        }
        default: return false;
        }
        return true;
    }

    void readControl()
    {
        auto& memo = m_pickle.m_memo;
        switch (m_op.code) {
        case '(': m_marks.push_back({m_stack.size(), m_begin}); break;
        case '0': pop(1); break;
        case '1': popToMark(); break;
        case '2': pushExisting(&top()); break;
        case 'q':
        case 'r':
        case '\x94': {
            const std::uint64_t key = m_op.code == '\x94' ? memo.size() : fromLittleEndian(m_op.argument);
            memo[key] = &top();
            break;
        }
        case 'h':
        case 'j': {
            const auto found = memo.find(fromLittleEndian(m_op.argument));
            if (found == memo.end())
                throw m_reader.damaged("it refers to a value that it never stored");
            pushExisting(found->second);
            break;
        }
        default: break; // the protocol, frames and buffer flags change no value
        }
    }

    /// Throws if the pickle exceeds its memory limit. An instruction that allocates nothing counts too, which bounds
    /// the time.
    void checkCost()
    {
        constexpr std::uint64_t kValueBytes = sizeof(PickleValue) + 8;
        constexpr std::uint64_t kMemoEntryBytes = 48;
        constexpr std::uint64_t kLeastInstructionBytes = 14;
        const std::uint64_t memory = m_listBytes + m_pickle.m_values.size() * kValueBytes +
                                     m_pickle.m_memo.size() * kMemoEntryBytes +
                                     (m_stack.size() + m_marks.size()) * sizeof(Slot);
        if (std::max(memory, m_instructions * kLeastInstructionBytes) > m_memoryLimit)
            throw badInput("{} holds more pickled values than fit in {} of memory, which is Halfwise's limit. Save the "
                           "weights alone.",
                           m_pickle.m_subject, formatBytes(m_memoryLimit));
    }

    /// Counts what the list has gained since it had room for `capacity` elements.
    void countGrowth(const PickleValue::Values& list, std::size_t capacity)
    {
        constexpr std::uint64_t kAllocationBytes = 24;
        m_listBytes += (list.capacity() - capacity) * sizeof(void*);
        m_listBytes += capacity == 0 && !list.empty() ? kAllocationBytes : 0;
    }

    PickleValue& pushExisting(PickleValue* value)
    {
        m_stack.push_back({value, m_begin});
        return *value;
    }

    PickleValue& push(Kind kind)
    {
        PickleValue& value = pushExisting(&m_pickle.m_values.emplace_back());
        value.kind = kind;
        return value;
    }

    void pushInteger(std::int64_t value)
    {
        const auto index = static_cast<std::size_t>(value);
        if (index < m_smallIntegers.size() && m_smallIntegers[index]) {
            pushExisting(m_smallIntegers[index]);
            return;
        }
        push(Kind::Integer).integer = value;
        if (index < m_smallIntegers.size())
            m_smallIntegers[index] = &top();
    }

    PickleValue& pushNamed(Kind kind, std::string_view module, std::string_view name)
    {
        PickleValue& value = push(kind);
        value.module = module;
        value.text = name;
        return value;
    }

    void pushSequence(PickleValue::Values items)
    {
        countGrowth(items, 0);
        push(Kind::Sequence).items = std::move(items);
    }

    void pushMarkedSequence()
    {
        const std::size_t first = m_marks.empty() ? m_stack.size() : m_marks.back().depth;
        const bool isLong = first + 3 < m_stack.size();
        const std::uint32_t begin = isLong ? m_stack[first].begin : 0;
        const std::uint32_t end = isLong ? m_stack[first + 2].begin : 0;
        pushSequence(popToMark());
        top().headBegin = begin;
        top().headEnd = end;
    }

    void extend(PickleValue::Values PickleValue::*part, const PickleValue::Values& more)
    {
        if (part == &PickleValue::entries && more.size() % 2 != 0)
            throw m_reader.damaged("it has a key with no value");
        PickleValue::Values& list = container().*part;
        const std::size_t capacity = list.capacity();
        list.insert(list.end(), more.begin(), more.end());
        countGrowth(list, capacity);
    }

    PickleValue& top() const
    {
        if (m_stack.empty())
            throw m_reader.damaged("it uses a value that it never made");
        return *m_stack.back().value;
    }

    PickleValue& container()
    {
        if (top().kind == Kind::Integer) // those are shared
            throw m_reader.damaged("it adds to a number");
        return top();
    }

    /// Pops values from the stack. The instructions of the next pushed value begin where those of the popped ones did.
    PickleValue::Values pop(std::size_t count)
    {
        if (count > m_stack.size())
            throw m_reader.damaged("it uses a value that it never made");
        const std::size_t first = m_stack.size() - count;
        PickleValue::Values values(count);
        for (std::size_t index = 0; index < count; ++index)
            values[index] = m_stack[first + index].value;
        m_begin = count > 0 ? m_stack[first].begin : m_begin;
        m_stack.resize(first);
        return values;
    }

    PickleValue::Values popToMark()
    {
        if (m_marks.empty())
            throw m_reader.damaged("it closes a list that it never opened");
        const Mark mark = m_marks.back();
        m_marks.pop_back();
        PickleValue::Values values = pop(m_stack.size() - mark.depth);
        m_begin = mark.begin;
        return values;
    }

    Pickle& m_pickle;
    PickleOpReader m_reader;
    std::uint64_t m_memoryLimit;
    PickleOp m_op;
    std::uint32_t m_begin = 0;
    std::uint64_t m_instructions = 0;
    std::uint64_t m_listBytes = 0;
    std::deque<Slot> m_stack; ///< a vector would take three times its size while it grows
    std::deque<Mark> m_marks;
    std::array<PickleValue*, 4097> m_smallIntegers{}; ///< shapes and strides repeat a few numbers
};

Pickle::Pickle(SharedBytes content, std::string subject, std::uint64_t memoryLimit)
    : m_content(std::move(content)), m_subject(std::move(subject))
{
    Machine(*this, memoryLimit).run();
}

Error Pickle::cannotBeEdited() const
{
    return badInput("{} refers to its storages in a way that Halfwise cannot write again. Export it as safetensors.",
                    m_subject);
}

std::string Pickle::edited(std::vector<PickleEdit> edits) const
{
    std::sort(edits.begin(), edits.end(), [](const PickleEdit& a, const PickleEdit& b) { return a.begin < b.begin; });
    const std::string_view content = asText(m_content.bytes);
    PickleOpReader reader(content, m_subject);
    std::unordered_set<std::uint64_t> stored;
    std::unordered_set<std::uint64_t> dropped; // stored by instructions that an edit has replaced
    std::string result;
    auto edit = edits.begin();
    for (PickleOp op; op.code != '.';) {
        op = reader.next();
        const bool isReplaced = edit != edits.end() && op.begin >= edit->begin;
        const std::uint64_t key = op.code == '\x94' ? stored.size() : fromLittleEndian(op.argument);
        const bool stores = op.code == 'q' || op.code == 'r' || op.code == '\x94';
        const bool addsToOther = std::string_view("aesub2\x90").find(op.code) != std::string_view::npos;
        if ((stores && !stored.insert(key).second) || (isReplaced && addsToOther)) // no pickler does either
            throw cannotBeEdited();
        if (stores && isReplaced)
            dropped.insert(key);
        if (isReplaced) {
            if (op.end >= edit->end)
                result += (edit++)->replacement;

        } else if (op.code == '\x94') { // its key is implied by those before it, of which some are gone
            result += 'r' + littleEndian(key, 4);
        } else if ((op.code == 'h' || op.code == 'j') && dropped.contains(key)) {
            const auto found = m_memo.find(key);
            const PickleValue& value = found == m_memo.end() ? kNothing : *found->second;
            if (value.kind != Kind::Text && value.kind != Kind::Global)
                throw cannotBeEdited();
            result += value.kind == Kind::Text ? pickled::text(value.text) : pickled::global(value.module, value.text);
            result += 'r' + littleEndian(key, 4);
            dropped.erase(key);
        } else if (op.code != '\x95') { // frames are optional, and their lengths no longer hold
            result += content.substr(op.begin, op.end - op.begin);
        }
    }
    return result;
}

} // namespace halfwise
