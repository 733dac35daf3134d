#include "app/sources/CaptureRequest.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"

#include <set>
#include <sstream>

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

CaptureRequest CaptureRequest::withSamplesOf(const CaptureRequest& other) const
{
    using Request = CaptureRequest;
    Request changed = *this;
    for (const auto member : {&Request::data, &Request::inputs, &Request::columns, &Request::split, &Request::samples,
                              &Request::onlySample, &Request::maxTokens, &Request::batchSize})
        changed.*member = other.*member;
    return changed;
}

void CaptureRequest::setSamplePath(const std::string& path)
{
    static const std::set<std::string> ofArrays{".safetensors", ".npz", ".npy", ".h5", ".hdf5", ".pt"};
    (ofArrays.contains(lowerCase(std::filesystem::path(path).extension().string())) ? inputs : data) = path;
}

bool CaptureRequest::pinsCommit() const
{
    return revision.size() == 40 && revision.find_first_not_of("0123456789abcdef") == std::string::npos;
}

void CaptureRequest::checkOptions() const
{
    constexpr std::size_t kMostDigits = 9;
    for (const Option<CaptureRequest>& option : kSourceOptions) {
        const std::string typed = option.least ? option.get(*this) : "";
        if (!typed.empty() &&
            (typed.size() > kMostDigits || typed.find_first_not_of("0123456789") != std::string::npos ||
             std::stoul(typed) < option.least))
            throw badInput("{} is '{}'. Give a whole number from {} to 999999999.", option.name(), typed,
                           option.least.value_or(0));
    }
    if (!data.empty() && !inputs.empty())
        throw badInput("--data and --inputs both replace the built-in samples. Give one of them.");
    if (data.empty() && !(columns + split).empty())
        throw badInput("{} is about the samples of --data. Name those too.", split.empty() ? "--column" : "--split");
}

std::vector<std::string> CaptureRequest::optionWords() const
{
    std::vector<std::string> words;
    for (const Option<CaptureRequest>& option : kSourceOptions) {
        if (!isCommonOption(option) || (option.flag ? !(this->*option.flag) : option.get(*this).empty()))
            continue;
        if (option.flag) {
            words.push_back(option.name());
            continue;
        }
        std::istringstream values(option.get(*this));
        for (std::string value; std::getline(values, value, option.repeats ? '\n' : '\0');)
            words.insert(words.end(), {option.name(), value});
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
