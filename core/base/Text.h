#pragma once

#include "core/base/Escaping.h"

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace halfwise {

/// Formats a size in decimal units, as model hubs do: "46.8 MB".
std::string formatBytes(std::uint64_t bytes);
/// Formats a count with its digits in groups of three: "11,689,512".
std::string formatCount(std::uint64_t count);
/// Formats a count with its noun: "1 value", "1,024 values".
std::string formatCount(std::uint64_t count, std::string_view singular, std::string_view plural);
/// Formats a number to a few significant digits, but without an exponent up to 99,999: "65504", "0.0123", "1.2e5".
std::string formatNumber(double value, int digits = 3);
/// Formats a fraction as a percentage of two digits that never rounds to all or nothing: "0.04%", "73%", "over 99%".
std::string formatPercent(double share);
/// Formats a relative error as a percentage with two significant digits.
std::string errorText(double error);
/// Formats a headroom: "12×", "none" after an overflow, and "ample" where a number would say no more.
std::string headroomText(double headroom);
/// Parses a number, or returns nothing unless the whole text, apart from spaces around it, is one.
std::optional<double> parseNumber(std::string_view text);
/// Formats a tensor's shape as "64 × 3 × 7 × 7", or as "scalar".
std::string formatShape(std::span<const std::int64_t> shape);
/// Returns a module's path as printable text for a sentence. The root, whose path is empty, is "(model)".
std::string moduleLabel(std::string_view path);

/// Joins items into printable text: "a, b and c", or with more than `limit` items "a, b and 5 more".
std::string listing(const std::vector<std::string>& items, std::size_t limit);

/// Returns what follows the last dot of a dotted name, or the whole name if it has no dot.
std::string_view lastPart(std::string_view path);
/// Returns what precedes the last dot of a dotted name, or an empty string if it has no dot.
std::string_view parentPath(std::string_view path);

/// Returns the text with U+FFFD in place of the bytes that are not valid UTF-8.
std::string validUtf8(std::string text);
/// Returns whether a character is safe in a file name and a hub id: a letter, a digit, a dash, an underscore or a dot.
bool isIdCharacter(char c);
std::string lowerCase(std::string_view text);
std::string_view trimmed(std::string_view text);
std::string_view firstLineOf(std::string_view text);

/// Compares two names with runs of digits ordered by their value, so that "layer.2" comes before "layer.10".
bool naturalLess(std::string_view left, std::string_view right);
/// Returns up to `limit` candidates with the smallest edit distance from `typed`, nearest first.
std::vector<std::string> nearestNames(std::string_view typed, const std::vector<std::string>& candidates,
                                      std::size_t limit);

} // namespace halfwise
