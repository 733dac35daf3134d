#pragma once

#include "core/base/Json.h"
#include "core/plan/LossScale.h"
#include "core/plan/Precision.h"

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace halfwise {

struct Rule {
    std::string match; ///< GLOB, type:GLOB, own:GLOB or input:NAME
    Precision precision;

    /// Reads "MATCH=DTYPE".
    static Rule parse(std::string_view text);
    bool operator==(const Rule&) const = default;
};

/// A glob that matches this name and no other, whatever characters the name holds.
std::string literalMatch(std::string_view name);

/// Reads "fp16", "bf16" or "none".
std::optional<DType> parseAutocast(std::string_view text);

/// A call that PyTorch refuses under a plan, on a GPU or on the CPU.
struct PlanRepair {
    std::string kind;
    std::string module;
    std::string op;
    std::string source;

    bool operator==(const PlanRepair&) const = default;
};
HALFWISE_DECLARE_JSON(PlanRepair);

OrderedJson rulesToJson(const std::vector<Rule>& rules);
/// `subject` names the file in an error.
std::vector<Rule> rulesFromJson(const Json& json, std::string_view subject);
OrderedJson repairsToJson(const std::vector<PlanRepair>& repairs);
std::vector<PlanRepair> repairsFromJson(const Json& json);

/// The JSON of a plan or a project, in any encoding that an editor or a shell may have given it.
Json readPlanFile(const std::filesystem::path& path);

/// What a plan's file records about the model that it was saved with. It describes the first `ruleCount` rules, and
/// stands in for them on a checkpoint that lacks the names which they match.
struct SavedResolution {
    std::size_t ruleCount = 0;
    std::optional<DType> autocast;
    std::map<std::string, DType> tensors;
    std::set<std::string> asStored; ///< The tensors that no rule reached, which keep any checkpoint's own dtype.
    std::optional<std::vector<PlanRepair>> repairs; ///< Absent if the file was saved from an unchecked plan.

    bool operator==(const SavedResolution&) const = default;
};

/// Rules, applied in order. docs/plans.md says what they mean.
struct Plan {
    static constexpr int kVersion = 1;

    std::vector<Rule> rules;
    SavedResolution saved;
    std::optional<DType> autocast;
    std::vector<std::string> methods; ///< the model's entries when the plan was saved, unless that is `forward`
    LossScale lossScale;
    bool masterWeights = false;
    std::vector<std::string> pins; ///< matches of what a search leaves as it is

    /// Everything in one dtype.
    static Plan uniform(DType dtype) { return {{{"*", dtype}}}; }

    /// Such as "fp16, 3 rules" or "as stored".
    std::string label() const;

    void append(const std::vector<Rule>& more) { rules.insert(rules.end(), more.begin(), more.end()); }
    void pin(const std::string& match);
    /// Whether a forward pass is the same under both.
    bool runsLike(const Plan& other) const { return rules == other.rules && autocast == other.autocast; }

    /// Whether a training step is, too.
    bool trainsLike(const Plan& other) const
    {
        return runsLike(other) && lossScale == other.lossScale && masterWeights == other.masterWeights;
    }

    /// Adds a rule at the end, and drops the earlier ones that it plainly overrides.
    void assign(const Rule& rule) { assign(std::vector{rule.match}, rule.precision); }
    void assign(const std::vector<std::string>& matches, Precision precision);
    /// After any other edit of the rules. What was saved with the ones before no longer holds.
    void setRules(std::vector<Rule> edited);

    /// Returns the repairs that the plan's file lists, unless its rules or its autocast have been edited since.
    std::optional<std::vector<PlanRepair>> savedRepairs() const
    {
        return saved.ruleCount == rules.size() && saved.autocast == autocast ? saved.repairs : std::nullopt;
    }

    static Plan fromJson(const Json& json, std::string_view subject);
    static Plan parse(std::string_view text, std::string_view subject);
    /// Also reads a project, which is a plan with more keys.
    static Plan load(const std::filesystem::path& path);
    OrderedJson toJson() const;
    void save(const std::filesystem::path& path) const;

    bool operator==(const Plan&) const = default;
};

} // namespace halfwise
