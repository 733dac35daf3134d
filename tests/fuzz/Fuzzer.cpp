// libFuzzer's entry points. HALFWISE_FUZZ_TARGET names the target.

#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "tests/fuzz/Targets.h"

#include <random>

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t capacity);

namespace {

using halfwise::Json;

void collect(Json& value, std::vector<Json*>& all)
{
    all.push_back(&value);
    for (auto child = value.begin(); value.is_structured() && child != value.end(); ++child)
        collect(*child, all);
}

/// Replaces, removes or repeats one of the values.
void mutate(Json& document, std::minstd_rand& random)
{
    static const Json extremes = Json::parse(
        R"([null, true, "", "a.b", [], {}, 0, 1, 2, 3, 7, -1, 0.5, 2147483648, 281474976710656, 18446744073709551615])");
    std::vector<Json*> all;
    collect(document, all);
    Json& value = *all[random() % all.size()];
    const unsigned way = random() % 4;
    if (way < 2 && value.is_structured() && !value.empty()) {
        const auto child = std::next(value.begin(), static_cast<std::ptrdiff_t>(random() % value.size()));
        way == 0 && value.is_array() ? value.insert(value.begin(), Json(*child)) : value.erase(child);
        return;
    }
    std::erase_if(all, [&](const Json* other) { return other->type() != value.type(); });
    value = Json(way % 2 == 0 ? extremes[random() % extremes.size()] : *all[random() % all.size()]);
}

} // namespace

/// Nearly every change to the bytes of JSON breaks its syntax, so most go to the values of a line that is JSON.
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t capacity,
                                               unsigned seed)
{
    std::minstd_rand random(seed);
    std::string text(data, data + size);
    const std::size_t begin = size == 0 ? 0 : text.rfind('\n', random() % size) + 1;
    const std::size_t length = std::min(text.find('\n', begin), size) - begin;
    if (random() % 4 == 0 || length == 0 || text[begin] != '{')
        return LLVMFuzzerMutate(data, size, capacity);
    try {
        Json document = halfwise::parseJson(std::string_view(text).substr(begin, length), "");
        mutate(document, random);
        text.replace(begin, length, document.dump());
    } catch (const halfwise::Error&) {
        return LLVMFuzzerMutate(data, size, capacity);
    }
    return text.copy(reinterpret_cast<char*>(data), capacity);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size)
{
    halfwise::fuzz::tryInput(HALFWISE_FUZZ_TARGET, {reinterpret_cast<const char*>(data), size});
    return 0;
}
