#include "app/sources/CaptureRequest.h"

#include "core/base/Escaping.h"
#include "core/base/JsonFields.h"

namespace halfwise {

void to_json(OrderedJson& json, const CaptureRequest& value)
{
    json = optionsToJson<OrderedJson>(kSourceOptions, value);
}

void from_json(const Json& json, CaptureRequest& value)
{
    optionsFromJson(kSourceOptions, json, value);
}

OrderedJson CaptureRequest::pythonRequest(std::string_view type, const std::filesystem::path& output) const
{
    OrderedJson json{{"type", type}, {"output", output.string()}};
    json.update(OrderedJson(*this));
    return json;
}

std::string CaptureRequest::shellArguments() const
{
    std::string words = shellWord(source.starts_with('-') ? "./" + source : source); // or it would read as an option
    for (const Option<CaptureRequest>& option : kSourceOptions) {
        // Only `capture` takes --train in this meaning.
        if (option.text == &CaptureRequest::source || option.flag == &CaptureRequest::train)
            continue;
        if (option.flag ? this->*option.flag : !option.get(*this).empty())
            words += ' ' + option.name() + (option.flag ? "" : ' ' + shellWord(option.get(*this)));
    }
    return words;
}

} // namespace halfwise
