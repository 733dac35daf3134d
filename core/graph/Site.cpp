#include "core/graph/Site.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"

#include <algorithm>

namespace halfwise {

// A span is [start, end]. An operand and a constant add their one further field to that list.
// NOLINTBEGIN(readability-identifier-naming): the JSON library's name
void from_json(const Json& json, Site::Span& span)
{
    span = {json.at(0), json.at(1)};
}

void from_json(const Json& json, Site::Operand& operand)
{
    using enum Site::Operand::Form;
    static const std::map<std::string, Site::Operand::Form> forms{
        {"name", Name}, {"call", Call}, {"compound", Compound}, {"several", Several}};
    operand = {json.get<Site::Span>(), forms.at(json.at(2))};
}

void from_json(const Json& json, Site::Constant& constant)
{
    constant = {json.get<Site::Span>(), json.at(2)};
}
// NOLINTEND(readability-identifier-naming)

HALFWISE_JSON_READER(Site, ("text", text), ("simple", isSimple), ("knows_torch", knowsTorch),
                     ("gives_tensor", givesTensor, Defaulted), ("expression", expression), ("operands", operands),
                     ("constants", constants), ("witness", dtypeVariable), ("callee", callee, Defaulted),
                     ("arguments", arguments, Defaulted), ("weight", weight, Defaulted))

std::shared_ptr<const Site> readSite(const Json& json)
{
    auto site = std::make_shared<const Site>(json.get<Site>());
    const auto isOutside = [&](Site::Span span) { return span.start > span.end || span.end > site->text.size(); };
    if (isOutside(site->expression) || isOutside(site->callee.value_or(Site::Span())) ||
        std::ranges::any_of(site->arguments, isOutside) ||
        std::ranges::any_of(site->operands, isOutside, &Site::Operand::span) ||
        std::ranges::any_of(site->constants, isOutside, &Site::Constant::span))
        throw badInput("the position of an expression lies outside its source line");
    return site;
}

} // namespace halfwise
