#include "core/checkpoint/safetensors/SafetensorsHeader.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/checkpoint/Limits.h"

#include <algorithm>
#include <utility>

namespace halfwise {
namespace {

struct SafetensorsDType {
    DType dtype;
    std::string_view name;
};

constexpr std::array<SafetensorsDType, 22> kSafetensorsDTypes{{
    {DType::Fp16, "F16"},
    {DType::Bf16, "BF16"},
    {DType::Fp32, "F32"},
    {DType::Fp64, "F64"},
    {DType::Bool, "BOOL"},
    {DType::Int8, "I8"},
    {DType::Int16, "I16"},
    {DType::Int32, "I32"},
    {DType::Int64, "I64"},
    {DType::UInt8, "U8"},
    {DType::UInt16, "U16"},
    {DType::UInt32, "U32"},
    {DType::UInt64, "U64"},
    {DType::Complex64, "C64"},
    {DType::Fp8E4M3, "F8_E4M3"},
    {DType::Fp8E5M2, "F8_E5M2"},
    {DType::Fp8E4M3Fnuz, "F8_E4M3FNUZ"},
    {DType::Fp8E5M2Fnuz, "F8_E5M2FNUZ"},
    {DType::Fp8E8M0, "F8_E8M0"},
    {DType::Fp6E2M3, "F6_E2M3"},
    {DType::Fp6E3M2, "F6_E3M2"},
    {DType::Fp4, "F4"},
}};

/// Reads a header as every writer spells it, with no JSON built. It gives up on anything
/// else, which `readPlacement` then reads or explains.
class PlainHeader : public nlohmann::json_sax<Json>
{
public:
    std::vector<Placement> placements;
    Metadata metadata;

    bool start_object(std::size_t /*size*/) override
    {
        m_seen = 0;
        if (++m_depth == 2 && !m_isMetadata)
            placements.push_back({std::move(m_key)});
        return m_depth <= 2 && placements.size() <= kMaxTensors;
    }

    bool key(std::string& text) override
    {
        m_isMetadata = m_depth == 1 ? text == kSafetensorsMetadataKey : m_isMetadata;
        m_key = text;
        return true;
    }

    bool string(std::string& text) override
    {
        if (m_depth == 2 && m_isMetadata)
            return metadata.emplace(m_key, text).second && metadata.size() <= kMaxTensors;
        const auto* known = std::ranges::find(kSafetensorsDTypes, text, &SafetensorsDType::name);
        if (m_depth != 2 || m_key != "dtype" || known == kSafetensorsDTypes.end())
            return false;
        placements.back().dtype = known->dtype;
        return see(1);
    }

    bool start_array(std::size_t /*size*/) override
    {
        m_numbers.clear();
        return ++m_depth == 3 && !m_isMetadata;
    }

    bool number_unsigned(std::uint64_t number) override
    {
        m_numbers.push_back(number);
        return m_depth == 3 && m_numbers.size() <= kMaxDimensions;
    }

    bool end_array() override
    {
        --m_depth;
        Placement& placement = placements.back();
        if (m_key == "shape") {
            placement.shape.assign(m_numbers.begin(), m_numbers.end());
            return see(2);
        }
        if (m_key != "data_offsets" || m_numbers.size() != 2 || m_numbers[1] < m_numbers[0])
            return false;
        placement.begin = m_numbers[0];
        placement.end = m_numbers[1];
        return see(4);
    }

    bool end_object() override { return --m_depth == 0 || m_isMetadata || m_seen == 7; }

    bool null() override { return false; }
    bool boolean(bool /*value*/) override { return false; }
    bool number_integer(std::int64_t /*number*/) override { return false; }
    bool number_float(double /*number*/, const std::string& /*text*/) override { return false; }
    bool binary(binary_t& /*bytes*/) override { return false; }
    bool parse_error(std::size_t /*place*/, const std::string& /*token*/, const Json::exception& /*error*/) override
    {
        return false;
    }

private:
    bool see(int field) { return (std::exchange(m_seen, m_seen | field) & field) == 0; }

    int m_depth = 0;
    int m_seen = 0; ///< a bit for each of an entry's three fields
    bool m_isMetadata = false;
    std::string m_key;
    std::vector<std::uint64_t> m_numbers;
};

Placement readPlacement(const std::string& name, const Json& entry, const std::string& file)
{
    const auto spelled = entry.at("dtype").get<std::string>();
    const auto* known = std::ranges::find(kSafetensorsDTypes, spelled, &SafetensorsDType::name);
    if (known == kSafetensorsDTypes.end())
        throw badInput("{}: tensor '{}' has the dtype '{}', which Halfwise does not know. Update Halfwise.", file, name,
                       spelled);
    const Json& offsets = entry.at("data_offsets");
    const auto allCounts = [](const Json& list) {
        return list.is_array() && std::all_of(list.begin(), list.end(), std::mem_fn(&Json::is_number_unsigned));
    };
    if (!allCounts(entry.at("shape")) || !allCounts(offsets) || offsets.size() != 2 || offsets[1] < offsets[0])
        throw badInput("{} is damaged: tensor '{}' has an impossible shape or offsets. Download or save it again.",
                       file, name);
    return {name, known->dtype, entry.at("shape"), offsets[0], offsets[1]};
}

} // namespace

std::string_view safetensorsName(DType dtype)
{
    const auto* known = std::ranges::find(kSafetensorsDTypes, dtype, &SafetensorsDType::dtype);
    return known == kSafetensorsDTypes.end() ? "" : known->name;
}

std::vector<Placement> readSafetensorsHeader(std::string_view text, const std::string& name, Metadata& metadata)
{
    if (PlainHeader plain; Json::sax_parse(text, &plain)) {
        metadata = std::move(plain.metadata);
        return std::move(plain.placements);
    }
    std::vector<Placement> placements;
    const Json header = parseJson(text, "The header of " + name);
    for (const auto& [key, entry] : header.items()) {
        if (std::max(placements.size(), entry.size()) > kMaxTensors)
            throw badInput("The header of {} has over {} entries, which is more than Halfwise opens. Split it into "
                           "several files.",
                           name, formatCount(kMaxTensors));
        try {
            if (key != kSafetensorsMetadataKey)
                placements.push_back(readPlacement(key, entry, name));
            else if (!entry.is_null())
                entry.get_to(metadata);
        } catch (const Json::exception& error) {
            throw badInput("{} is damaged: in the header's entry '{}', {}. Download or save it again.", name, key,
                           jsonProblem(error));
        }
    }
    return placements;
}

} // namespace halfwise
