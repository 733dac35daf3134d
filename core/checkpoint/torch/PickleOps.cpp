#include "core/checkpoint/torch/PickleOps.h"

#include "core/checkpoint/ByteOrder.h"

#include <array>

namespace halfwise {
namespace {

/// How the argument of an instruction is spelled: in `size` bytes, after a length of `size` bytes, or in `size` lines.
struct ArgumentForm {
    enum class Kind : std::uint8_t { Unknown, Fixed, Counted, Lines };

    Kind kind = Kind::Unknown;
    std::uint8_t size = 0;
};

/// The form of each instruction's argument, indexed by opcode.
constexpr std::array<ArgumentForm, 256> kArgumentForms = [] {
    using enum ArgumentForm::Kind;
    std::array<ArgumentForm, 256> forms{};
    const auto add = [&](std::string_view codes, ArgumentForm form) {
        for (const char code : codes)
            forms.at(static_cast<unsigned char>(code)) = form;
    };
    add("()]}tlde012.NRQabsuo\x81\x85\x86\x87\x88\x89\x8f\x90\x91\x92\x93\x94\x98", {Fixed, 0});
    add("qhK\x80\x82", {Fixed, 1});
    add("M\x83", {Fixed, 2});
    add("rjJ\x84", {Fixed, 4});
    add("G\x95", {Fixed, 8});
    add("UC\x8a\x8c", {Counted, 1});
    add("XTB\x8b", {Counted, 4});
    add("\x8d\x8e\x96", {Counted, 8});
    add("ILF", {Lines, 1});
    add("ci", {Lines, 2});
    return forms;
}();

} // namespace

PickleOp PickleOpReader::next()
{
    PickleOp op{.begin = m_position};
    op.code = take(1)[0];
    switch (const auto [kind, size] = kArgumentForms.at(static_cast<unsigned char>(op.code)); kind) {
    case ArgumentForm::Kind::Fixed: op.argument = take(size); break;
    case ArgumentForm::Kind::Counted: op.argument = take(fromLittleEndian(take(size))); break;
    case ArgumentForm::Kind::Lines: op.argument = takeLines(size); break;
    case ArgumentForm::Kind::Unknown:
        throw damaged(fmt::format("it uses the unknown opcode 0x{:02x}", static_cast<unsigned char>(op.code)));
    }
    op.end = m_position;
    return op;
}

Error PickleOpReader::damaged(std::string_view cause) const
{
    return badInput("{} is damaged: {}. Download or save it again.", m_subject, cause);
}

std::string_view PickleOpReader::take(std::uint64_t length)
{
    if (length > m_content.size() - m_position)
        throw badInput("{} is incomplete: it ends inside its pickle. Download or save it again.", m_subject);
    m_position += length;
    return m_content.substr(m_position - length, length);
}

std::string_view PickleOpReader::takeLines(int count)
{
    constexpr std::size_t kLongestLine = 1 << 16;
    const std::size_t start = m_position;
    for (; count > 0; --count) {
        const std::string_view rest = m_content.substr(m_position, kLongestLine);
        const std::size_t end = std::min(rest.find('\n'), rest.size());
        if (end == kLongestLine)
            throw damaged("a name in it has no end");
        take(end + 1);
    }
    return m_content.substr(start, m_position - start - 1);
}

namespace pickled {

std::string text(std::string_view value)
{
    return fmt::format("X{}{}", littleEndian(value.size(), 4), value);
}

std::string integer(std::int64_t value)
{
    const auto bits = static_cast<std::uint64_t>(value);
    return value == static_cast<std::int32_t>(value) ? 'J' + littleEndian(bits, 4) : "\x8a\x08" + littleEndian(bits, 8);
}

std::string integers(std::span<const std::int64_t> values)
{
    std::string items;
    for (const std::int64_t value : values)
        items += integer(value);
    return tuple(items);
}

std::string global(std::string_view module, std::string_view name)
{
    return fmt::format("c{}\n{}\n", module, name);
}

std::string tuple(std::string_view items)
{
    return items.empty() ? ")" : fmt::format("({}t", items);
}

std::string dictionary(std::string_view keysAndValues)
{
    return fmt::format("}}({}u", keysAndValues);
}

std::string call(std::string_view callee, std::string_view arguments)
{
    return fmt::format("{}{}R", callee, tuple(arguments));
}

} // namespace pickled
} // namespace halfwise
