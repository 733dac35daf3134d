#pragma once

#include "core/base/Json.h"
#include "core/plan/Precision.h"
#include "core/plan/training/LossScale.h"

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace halfwise {

/// One rule of a plan, which gives a precision to everything that its match reaches.
struct Rule {
    std::string match; ///< What the rule applies to: one of GLOB, type:GLOB, own:GLOB and input:NAME.
    Precision precision = DType::Fp32;

    /// Parses a rule from "MATCH=DTYPE" or "MATCH=FORMAT".
    static Rule parse(std::string_view text);
    bool operator==(const Rule&) const = default;
};
HALFWISE_DECLARE_JSON(Rule);

/// Returns a glob that matches this name and no other, whatever characters the name holds.
std::string literalMatch(std::string_view name);

/// Parses an autocast setting: "fp16", "bf16", or "none", for which it returns nothing.
std::optional<DType> parseAutocast(std::string_view text);

/// An operator call that PyTorch refuses under a plan, on a GPU or on the CPU, and that runs and exports repair.
struct PlanRepair {
    std::string kind;
    std::string module;
    std::string op;
    std::string source;

    bool operator==(const PlanRepair&) const = default;
};
HALFWISE_DECLARE_JSON(PlanRepair);

/// Reads the JSON of a plan or project file. The file may be UTF-8 or UTF-16, and may have comments.
Json readPlanFile(const std::filesystem::path& path);

/// How weights get their codes in a low-bit format.
enum class Rounding { Nearest, Gptq };

/// Parses "nearest" or "gptq".
Rounding parseRounding(std::string_view text);

/// The samples that GPTQ takes the layers' inputs from.
struct Calibration {
    /// The options that choose them, such as "data" and "samples", by key. Without any, they are the model's own.
    std::map<std::string, std::string> options;
    std::string digest; ///< The checksum of the batches that those options gave. Empty until GPTQ has run.

    /// Names the samples for a sentence, such as "notes.txt".
    std::string label() const;
    bool operator==(const Calibration&) const = default;
};

/// A linear layer of the model that a plan was saved for. A bare checkpoint does not say which its linear layers are.
struct SavedLayer {
    std::string module;
    std::string weight; ///< The key of the weight in the model's checkpoint. Empty if no format can reach that weight.
    std::optional<Precision> format;

    bool operator==(const SavedLayer&) const = default;
};

/// The tensor dtypes and the repairs that a plan's first `ruleCount` rules gave when the plan was saved. On a bare
/// checkpoint whose names those rules do not match, the saved dtypes apply in place of the rules.
struct SavedResolution {
    std::size_t ruleCount = 0;
    std::optional<DType> autocast;
    std::map<std::string, DType> tensors;
    std::set<std::string> asStored; ///< The tensors that no rule reached, which keep any checkpoint's own dtype.
    std::optional<std::vector<PlanRepair>> repairs; ///< The plan's repairs. Absent if it was saved unchecked.
    std::vector<std::string> noAutocast;            ///< The plan's `noAutocast` when its repairs were found.
    std::vector<SavedLayer> layers;                 ///< Empty unless one of the rules gives a format.

    bool operator==(const SavedResolution&) const = default;
};

/// A precision plan: rules that apply in order, and the settings for autocast and training. See docs/plans.md.
struct Plan {
    static constexpr int kVersion = 1;

    std::vector<Rule> rules;
    SavedResolution saved;
    std::optional<DType> autocast;
    std::vector<std::string> methods; ///< The methods of the model that the plan was saved for, apart from `forward`.
    LossScale lossScale;
    bool masterWeights = false;
    std::vector<std::string> pins; ///< Patterns for the modules and tensors that a plan search leaves as they are.
    /// Matches for the modules that run with autocast off. A plan without autocast keeps them, and they do nothing.
    std::vector<std::string> noAutocast;
    Rounding rounding = Rounding::Nearest;
    /// Absent until GPTQ has been given its samples. It then takes those that the model runs on.
    std::optional<Calibration> calibration;
    /// The cached file with GPTQ's codes for each weight, by name. Only a job's own copy of the plan has them.
    std::map<std::string, std::string> codes;

    /// Returns the plan that puts the whole model in one dtype.
    static Plan uniform(DType dtype) { return {{{"*", dtype}}}; }

    /// Returns a short description of the plan, such as "fp16, 3 rules" or "as stored".
    std::string label() const;

    bool hasFormats() const;
    /// Returns whether the plan's weights cannot be had without running the model.
    bool needsCalibration() const { return rounding == Rounding::Gptq && hasFormats(); }

    void append(const std::vector<Rule>& more) { rules.insert(rules.end(), more.begin(), more.end()); }
    void pin(const std::string& match);
    /// Adds matches to `noAutocast`, apart from those that it has.
    void leaveAutocast(const std::vector<std::string>& matches);
    /// Returns whether a forward pass is the same under both plans.
    bool runsLike(const Plan& other) const;

    /// Returns whether a training step is the same under both plans.
    bool trainsLike(const Plan& other) const
    {
        return runsLike(other) && lossScale == other.lossScale && masterWeights == other.masterWeights;
    }

    /// Returns a copy of the plan with only what a forward pass depends on. Saving the plan does not change that part.
    Plan forwardPart() const;

    /// Appends a rule to the plan, and drops earlier rules that it overrides by having the same match or "*". A format
    /// overrides no dtype.
    void assign(const Rule& rule) { assign(std::vector{rule.match}, rule.precision); }
    void assign(const std::vector<std::string>& matches, Precision precision);
    /// Replaces the plan's rules, and drops the saved dtypes and repairs if the rules that gave them have changed.
    void setRules(std::vector<Rule> edited);

    /// Returns the repairs that the plan's file lists, unless its rules or its autocast have been edited since.
    std::optional<std::vector<PlanRepair>> savedRepairs() const
    {
        const bool isAsSaved =
            saved.ruleCount == rules.size() && saved.autocast == autocast && saved.noAutocast == noAutocast;
        return isAsSaved ? saved.repairs : std::nullopt;
    }

    /// Reads a plan from JSON that a user may have edited. `subject` names the file in errors.
    static Plan fromJson(const Json& json, std::string_view subject);
    static Plan parse(std::string_view text, std::string_view subject);
    /// Reads a plan's file, or the plan in a project's file, which is a plan with more keys.
    static Plan load(const std::filesystem::path& path);
    OrderedJson toJson() const;
    void save(const std::filesystem::path& path) const;

    bool operator==(const Plan&) const = default;
};

} // namespace halfwise
