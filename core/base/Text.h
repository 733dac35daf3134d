#pragma once

#include "core/base/Escaping.h"

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace halfwise {

/// Decimal units, as model hubs show them: "46.8 MB".
std::string formatBytes(std::uint64_t bytes);
/// Digits in groups of three: "11,689,512".
std::string formatCount(std::uint64_t count);
/// A count with its noun: "1 value", "1,024 values".
std::string formatCount(std::uint64_t count, std::string_view singular, std::string_view plural);
/// Whole up to 99,999, otherwise to a few significant digits: "65504", "0.0123", "1.2e5".
std::string formatNumber(double value, int digits = 3);
/// A share of 1 to two digits, which never rounds to all or to nothing: "0.04%", "73%", "over 99%".
std::string formatPercent(double share);
/// Absent unless all of the text, apart from spaces around it, is a number.
std::optional<double> parseNumber(std::string_view text);
/// "64 × 3 × 7 × 7", or "scalar".
std::string formatShape(std::span<const std::int64_t> shape);
/// A module's path for a sentence, in which the root's empty path would vanish. It is printable.
std::string moduleLabel(std::string_view path);

/// "a, b and c", or beyond `limit` "a, b and 5 more". It is printable.
std::string listing(const std::vector<std::string>& items, std::size_t limit);

/// What follows the last dot of a dotted name.
std::string_view lastPart(std::string_view path);
/// What comes before it.
std::string_view parentPath(std::string_view path);

/// Replaces each byte that is no part of a UTF-8 character.
std::string validUtf8(std::string text);
/// A letter, a digit, a dash, an underscore or a dot: safe in a file's name and in a hub id.
bool isIdCharacter(char c);
std::string lowerCase(std::string_view text);
std::string_view trimmed(std::string_view text);
std::string_view firstLineOf(std::string_view text);

/// Orders runs of digits by their value, so that "layer.2" comes before "layer.10".
bool naturalLess(std::string_view left, std::string_view right);
/// Up to `limit` candidates that are the fewest edits away from `typed`, nearest first.
std::vector<std::string> nearestNames(std::string_view typed, const std::vector<std::string>& candidates,
                                      std::size_t limit);

} // namespace halfwise
