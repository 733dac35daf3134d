#include "app/client/ShellWords.h"

#include <fmt/core.h>

namespace halfwise {

std::string shellArguments(const Model& model)
{
    const CaptureRequest request = model.source.value_or(CaptureRequest{model.file});
    const std::string source = request.source.starts_with('-') ? "./" + request.source : request.source; // no option
    std::string words = shellWord(source) + (request.trustRemoteCode ? " --trust-remote-code" : "");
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
