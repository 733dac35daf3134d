#include "core/probe/StepPart.h"

#include "core/base/Error.h"

namespace halfwise::probe {
namespace {

template <class Plain>
void appendValues(std::string& bytes, std::span<const Plain> values)
{
    static_assert(std::is_trivially_copyable_v<Plain>);
    bytes.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
}

template <class Plain>
void appendValue(std::string& bytes, const Plain& value)
{
    appendValues(bytes, std::span(&value, 1));
}

class PartReader
{
public:
    explicit PartReader(std::string_view bytes) : m_left(bytes) {}

    template <class Plain>
    Plain value()
    {
        Plain value;
        std::memcpy(&value, take(1, sizeof value), sizeof value);
        return value;
    }

    template <class Plain>
    std::vector<Plain> list()
    {
        const auto count = value<std::size_t>();
        const char* start = take(count, sizeof(Plain));
        std::vector<Plain> values(count);
        std::copy_n(start, count * sizeof(Plain), reinterpret_cast<char*>(values.data()));
        return values;
    }

private:
    const char* take(std::size_t count, std::size_t width)
    {
        if (count > m_left.size() / width)
            throw systemFailure("The probe's measurements are cut short. Build Halfwise again.");
        return std::exchange(m_left, m_left.substr(count * width)).data();
    }

    std::string_view m_left;
};

} // namespace

std::string StepPart::bytes() const
{
    std::string bytes(1, '\0');
    appendValue(bytes, summary);
    appendValue(bytes, measures.size());
    for (const Measure& measure : measures) {
        appendValue(bytes, measure.totals);
        appendValue(bytes, measure.exponents.first);
        appendValue(bytes, measure.exponents.counts.size());
        appendValues(bytes, std::span(measure.exponents.counts));
    }
    appendValue(bytes, updates.size());
    appendValues(bytes, std::span(updates));
    return bytes;
}

StepPart StepPart::fromBytes(std::string_view bytes)
{
    PartReader reader(bytes);
    reader.value<char>();
    StepPart part{reader.value<Summary>()};
    for (auto left = reader.value<std::size_t>(); left > 0; --left) {
        Measure& measure = part.measures.emplace_back(Measure{reader.value<Totals>()});
        measure.exponents.first = reader.value<int>();
        measure.exponents.counts = reader.list<std::uint64_t>();
    }
    part.updates = reader.list<Update>();
    return part;
}

} // namespace halfwise::probe
