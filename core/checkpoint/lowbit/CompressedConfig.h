#pragma once

// The "quantization_config" that compressed-tensors and llm-compressor write into a model's config.json.

#include "core/base/Json.h"
#include "core/numeric/lowbit/LowBitFormat.h"

#include <map>
#include <memory>

namespace halfwise {

/// How one group of a configuration quantises its weights. It covers more than `LowBitFormat` does.
struct WeightScheme {
    LowBitFormat format;
    std::int64_t blockRows = 1; ///< The rows that share a scale, for `Scaling::Block`.

    /// Returns the long name of the format, which for one that no plan can assign follows the same pattern.
    std::string name() const;
    bool operator==(const WeightScheme&) const = default;
};

class CompressedConfig
{
public:
    /// Reads a model's configuration. Returns nothing if that names no compressed-tensors, and throws the JSON
    /// library's exceptions for one that is malformed.
    static std::optional<CompressedConfig> of(const Json& modelConfig);

    struct Candidates {
        /// The scheme of the layer's name, of a pattern, or else of the layer's likely class.
        std::optional<WeightScheme> likeliest;
        std::vector<WeightScheme> others; ///< Empty if a name or a pattern has decided.
    };

    /// Returns the schemes that a layer may have, and none if it is ignored or its scheme is unknown to Halfwise.
    /// Throws a bad-input error if the patterns take too long.
    Candidates schemesFor(const std::string& layer);

private:
    class Pattern;
    using Scheme = std::optional<WeightScheme>; ///< Absent for a scheme that Halfwise cannot decode.
    using Patterns = std::map<std::string, std::pair<std::shared_ptr<const Pattern>, Scheme>>;

    static void addTarget(const std::string& target, const Scheme& scheme, std::map<std::string, Scheme>& names,
                          Patterns& patterns);
    const Scheme* find(const std::string& layer, const std::map<std::string, Scheme>& names, const Patterns& patterns);

    std::map<std::string, Scheme> m_targets; ///< By the name of a layer or a class.
    Patterns m_targetPatterns;
    std::map<std::string, Scheme> m_ignored;
    Patterns m_ignoredPatterns;
    std::vector<WeightScheme> m_schemes; ///< Each scheme that Halfwise can decode, once.
    bool m_hasUnknownScheme = false;
    std::uint64_t m_stepsLeft = 300'000'000; ///< The work that all matching of patterns may still take.
};

} // namespace halfwise
