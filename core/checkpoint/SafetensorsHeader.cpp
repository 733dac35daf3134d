#include "core/checkpoint/SafetensorsHeader.h"

#include "core/base/Error.h"
#include "core/base/Json.h"
#include "core/base/Text.h"
#include "core/checkpoint/Limits.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

namespace halfwise {
namespace {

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
        const auto* known = std::find(kSafetensorsDTypes.begin(), kSafetensorsDTypes.end(), text);
        if (m_depth != 2 || m_key != "dtype" || known == kSafetensorsDTypes.end() || text.empty())
            return false;
        placements.back().dtype = static_cast<DType>(known - kSafetensorsDTypes.begin());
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
    const auto* known = std::find(kSafetensorsDTypes.begin(), kSafetensorsDTypes.end(), spelled);
    if (known == kSafetensorsDTypes.end() || spelled.empty())
        throw badInput("{}: tensor '{}' has the dtype '{}', which Halfwise does not know. Update Halfwise.", file, name,
                       spelled);
    const Json& offsets = entry.at("data_offsets");
    const auto allCounts = [](const Json& list) {
        return list.is_array() && std::all_of(list.begin(), list.end(), std::mem_fn(&Json::is_number_unsigned));
    };
    if (!allCounts(entry.at("shape")) || !allCounts(offsets) || offsets.size() != 2 || offsets[1] < offsets[0])
        throw badInput("{} is damaged: tensor '{}' has an impossible shape or offsets. Download or save it again.",
                       file, name);
    return {name, static_cast<DType>(known - kSafetensorsDTypes.begin()), entry.at("shape"), offsets[0], offsets[1]};
}

} // namespace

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
