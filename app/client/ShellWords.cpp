#include "app/client/ShellWords.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace halfwise {

std::string shellWord(const std::string& text)
{
    const auto isPlain = [](unsigned char c) { return std::isalnum(c) != 0 || std::strchr("/._-+:", c) != nullptr; };
    if (std::all_of(text.begin(), text.end(), isPlain))
        return text;
    std::string word = "'";
    for (const char c : text)
        word += c == '\'' ? R"('\'')" : std::string(1, c);
    return word + '\'';
}

std::string shellArguments(const Model& model)
{
    const CaptureRequest request = model.source.value_or(CaptureRequest{model.file});
    std::string words = shellWord(request.source) + (request.trustRemoteCode ? " --trust-remote-code" : "");
    for (const auto& [option, value] : {std::pair{"--weights", &request.weights},
                                        {"--weights-set", &request.weightsSet},
                                        {"--component", &request.component},
                                        {"--data", &request.data},
                                        {"--inputs", &request.inputs},
                                        {"--python", &request.python}}) {
        if (!value->empty())
            words += fmt::format(" {} {}", option, shellWord(*value));
    }
    return words;
}

} // namespace halfwise
