#include "core/report/quality/Metrics.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"

#include <cmath>
#include <map>
#include <sstream>

namespace halfwise {

HALFWISE_JSON_AS(Requirement, value.text(), Requirement::parse(json.get<std::string>()))

MetricInfo metricNamed(std::string_view typed)
{
    if (const std::size_t colon = typed.rfind(".py:"); colon != std::string_view::npos && colon + 4 < typed.size())
        return {typed.substr(colon + 4), "The mean of your own function"};
    std::vector<std::string> names;
    for (const MetricInfo& metric : kMetrics) {
        if (metric.name == typed)
            return metric;
        names.emplace_back(metric.name);
    }
    throw badInput("There is no metric named '{}'. There are {}; give your own as --metric file.py:function.", typed,
                   listing(names, names.size()));
}

Requirement Requirement::parse(std::string_view text)
{
    const std::size_t sign = std::min(text.find(">="), text.find("<="));
    const std::string_view typed = sign == std::string_view::npos ? "" : trimmed(text.substr(sign + 2));
    const bool isPercent = typed.ends_with('%');
    const std::optional<double> bound = parseNumber(typed.substr(0, typed.size() - (isPercent ? 1 : 0)));
    if (!bound || !std::isfinite(*bound) || trimmed(text.substr(0, sign)).empty())
        throw badInput("'{}' is no requirement. Write it as 'accuracy>=0.9' or 'kl<=0.01', in quotes for the shell.",
                       text);
    // Dividing by 100 could round the other way than the same bound as a fraction.
    return {std::string(trimmed(text.substr(0, sign))), text[sign] == '>',
            isPercent ? parseNumber(fmt::format("{:.15g}", *bound / 100)).value_or(0) : *bound};
}

std::vector<Requirement> Requirement::parseList(const std::string& text)
{
    std::vector<Requirement> all;
    std::istringstream parts(text);
    for (std::string part; std::getline(parts, part, ',');) {
        if (!trimmed(part).empty())
            all.push_back(parse(part));
    }
    return all;
}

std::string Requirement::text() const
{
    return fmt::format("{}{}{}", metric, isAtLeast ? ">=" : "<=", bound);
}

void Measure::check() const
{
    std::map<std::string_view, std::string_view> named;
    for (const std::string& metric : metrics) {
        if (const auto [first, isNew] = named.emplace(metricNamed(metric).name, metric); !isNew)
            throw badInput("The metrics {} and {} have one name. Leave one out, or rename the function.", first->second,
                           metric);
    }
    for (const Requirement& requirement : requirements) {
        if (!named.contains(requirement.metric) && metricNamed(requirement.metric).name != requirement.metric)
            throw badInput("A requirement takes the function's name alone. Give --metric {} beside it.",
                           requirement.metric);
    }
}

} // namespace halfwise
