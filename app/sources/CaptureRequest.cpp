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

bool CaptureRequest::pinsCommit() const
{
    return revision.size() == 40 && revision.find_first_not_of("0123456789abcdef") == std::string::npos;
}

std::vector<std::string> CaptureRequest::optionWords() const
{
    std::vector<std::string> words;
    for (const Option<CaptureRequest>& option : kSourceOptions) {
        if (!isCommonOption(option) || (option.flag ? !(this->*option.flag) : option.get(*this).empty()))
            continue;
        words.push_back(option.name());
        if (!option.flag)
            words.push_back(option.get(*this));
    }
    return words;
}

std::string CaptureRequest::shellArguments() const
{
    std::string words = shellWord(source.starts_with('-') ? "./" + source : source); // or it would read as an option
    for (const std::string& word : optionWords())
        words += ' ' + shellWord(word);
    return words;
}

} // namespace halfwise
