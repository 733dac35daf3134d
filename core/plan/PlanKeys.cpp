#include "core/plan/PlanKeys.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"

#include <algorithm>
#include <map>

namespace halfwise {
namespace {

/// For each key, the kind of object that it holds, alone or in a list. Empty where that has no fixed keys.
using KnownKeys = std::map<std::string, std::string>;

const KnownKeys& knownKeysOf(const std::string& kind)
{
    static const std::map<std::string, KnownKeys> all = [] {
        std::map<std::string, KnownKeys> keys;
        const auto addPlain = [&](const std::string& owner, std::initializer_list<const char*> names) {
            for (const char* name : names)
                keys[owner][name];
        };
        keys["plan"] = {{"rules", "rule"}, {"repairs", "repair"}, {"resolved", "resolved"}};
        addPlain("plan", {"halfwise_plan", "autocast", "master_weights", "loss_scale", "pins", "method"});
        addPlain("rule", {"match", "dtype"});
        addPlain("repair", {"kind", "module", "op", "source"});
        keys["resolved"] = {{"rules", "rule"}};
        addPlain("resolved", {"tensors", "as_stored", "autocast"});

        keys["project"] = keys["plan"];
        keys["project"].insert({{"model", "model"}, {"plans", "named plan"}});
        addPlain("project", {"halfwise_project", "title", "runs", "engine", "device", "exact", "reference"});
        addPlain("model", {"source", "data", "inputs", "weights", "weights_set", "component", "train",
                           "trust_remote_code", "python"});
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

void checkKeysOf(const Json& object, const std::string& kind, const std::string& place)
{
    if (!object.is_object()) // its reader says what is wrong with it
        return;
    const KnownKeys& known = knownKeysOf(kind);
    for (const auto& [key, value] : object.items()) {
        const auto inner = known.find(key);
        if (inner == known.end())
            refuseKey(key, known, place);
        if (inner->second.empty())
            continue;
        checkKeysOf(value, inner->second, fmt::format(R"({}, "{}")", place, key));
        for (std::size_t index = 0; value.is_array() && index < value.size(); ++index)
            checkKeysOf(value[index], inner->second, fmt::format("{}, {} {}", place, inner->second, index + 1));
    }
}

} // namespace

void checkPlanKeys(const Json& json, std::string_view subject)
{
    checkKeysOf(json, json.contains("halfwise_project") ? "project" : "plan", std::string(subject));
}

} // namespace halfwise
