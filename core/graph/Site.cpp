#include "core/graph/Site.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"

namespace halfwise {

std::shared_ptr<const Site> Site::fromJson(const Json& json)
{
    static const std::map<std::string, Operand::Form> forms{{"name", Operand::Form::Name},
                                                            {"call", Operand::Form::Call},
                                                            {"compound", Operand::Form::Compound},
                                                            {"several", Operand::Form::Several}};
    Site site{json.at("text"), json.at("simple"), json.at("knows_torch"), json.value("gives_tensor", false)};
    const auto spanOf = [&](const Json& places) {
        const Json& start = places.at(0);
        const Json& end = places.at(1);
        if (!start.is_number_unsigned() || !end.is_number_unsigned() || start > end || end > site.text.size())
            throw badInput("a place lies outside its line of code");
        return Span{start, end};
    };
    site.witness = json.value("witness", "");
    site.expression = spanOf(json.at("expression"));
    for (const Json& operand : json.at("operands"))
        site.operands.push_back({spanOf(operand), forms.at(operand.at(2))});
    for (const Json& constant : json.at("constants"))
        site.constants.push_back({spanOf(constant), constant.at(2)});
    if (json.contains("callee")) {
        site.callee = spanOf(json["callee"]);
        site.weight = json.at("weight");
        for (const Json& argument : json.at("arguments"))
            site.arguments.push_back(spanOf(argument));
    }
    return std::make_shared<const Site>(std::move(site));
}

} // namespace halfwise
