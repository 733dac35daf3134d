#include "core/plan/PlanKeys.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"

#include <algorithm>
#include <map>

namespace halfwise {
namespace {

const KnownKeys& knownKeysOf(const std::string& kind)
{
    static const std::map<std::string, KnownKeys> all = [] {
        std::map<std::string, KnownKeys> keys;
        const auto addPlain = [&](const std::string& owner, std::initializer_list<const char*> names) {
            for (const char* name : names)
                keys[owner][name];
        };
        keys["plan"] = {
            {"rules", "rule"}, {"repairs", "repair"}, {"resolved", "resolved"}, {"calibration", "calibration"}};
        addPlain("plan", {"halfwise_plan", "autocast", "no_autocast", "master_weights", "loss_scale", "pins", "method",
                          "rounding", "codes"});
        addPlain("calibration", {"data", "inputs", "column", "split", "samples", "max_tokens", "batch_size", "digest"});
        addPlain("rule", {"match", "dtype"});
        addPlain("repair", {"kind", "module", "op", "source"});
        keys["resolved"] = {{"rules", "rule"}, {"layers", "layer"}};
        addPlain("layer", {"module", "weight", "format"});
        addPlain("resolved", {"tensors", "as_stored", "autocast", "no_autocast"});

        keys["project"] = keys["plan"];
        keys["project"].insert({"plans", "named plan"});
        addPlain("project", {"halfwise_project", "title", "model", "runs", "engine", "device", "exact", "reference"});
        keys["named plan"] = {{"name", ""}, {"plan", "plan"}};
        return keys;
    }();
    return all.at(kind);
}

[[noreturn]] void refuseKey(const std::string& key, const KnownKeys& known, const std::string& place)
{
    constexpr std::size_t kLongestShown = 100;
    std::vector<std::string> names;
    for (const auto& [name, kind] : known)
        names.push_back(name);
    const std::string shown = key.substr(0, kLongestShown);
    throw badInput(R"({}: the key "{}" is unknown. The nearest known one is "{}". Correct it, or remove it.)", place,
                   shown, nearestNames(shown, names, 1).at(0));
}

} // namespace

void checkKeys(const Json& object, const KnownKeys& known, const std::string& place)
{
    if (!object.is_object()) // its reader says what is wrong with it
        return;
    for (const auto& [key, value] : object.items()) {
        const auto inner = known.find(key);
        if (inner == known.end())
            refuseKey(key, known, place);
        if (inner->second.empty())
            continue;
        checkKeys(value, knownKeysOf(inner->second), fmt::format(R"({}, "{}")", place, key));
        for (std::size_t index = 0; value.is_array() && index < value.size(); ++index)
            checkKeys(value[index], knownKeysOf(inner->second),
                      fmt::format("{}, {} {}", place, inner->second, index + 1));
    }
}

void checkPlanKeys(const Json& json, std::string_view subject)
{
    checkKeys(json, knownKeysOf(json.contains("halfwise_project") ? "project" : "plan"), std::string(subject));
}

} // namespace halfwise
