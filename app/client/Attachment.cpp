#include "app/client/Attachment.h"

#include "app/client/InputFiles.h"
#include "core/base/JsonFields.h"
#include "core/checkpoint/Checkpoint.h"

namespace halfwise {
namespace {

OrderedJson jobFor(const Attachment& attachment, std::string_view type)
{
    if (!attachment.weights.empty())
        openCheckpoint(attachment.weights); // which knows best what is wrong with a file
    return {{"type", type},
            {"code", attachment.code},
            {"weights", attachment.weights},
            {"weights_set", attachment.weightsSet},
            {"python", attachment.python}};
}

OrderedJson textOrNull(const std::optional<std::string>& text)
{
    return text ? OrderedJson(*text) : OrderedJson();
}

} // namespace

Outline Attachment::outline(const Progress& progress) const
{
    const Json json = askPython(jobFor(*this, "outline"), progress);
    Outline result{{}, json.at("entries")};
    for (const Json& entry : json.at("makers")) {
        result.makers.push_back({entry.at("name"), entry.at("is_source"), entry.at("arguments")});
        for (const Json& found : entry.at("methods"))
            result.makers.back().methods.push_back({found.at("name"), found.at("shapes")});
    }
    return result;
}

CaptureRequest Attachment::writeSource(const std::filesystem::path& output, const Progress& progress) const
{
    InputFiles read;
    for (const std::string& path : {code, weights, inputs, targets})
        read.add(path);
    read.checkOutput("The source", output);
    OrderedJson job = jobFor(*this, "attach");
    job.update({{"output", output.string()},
                {"maker", maker},
                {"arguments", textOrNull(arguments)},
                {"method", method},
                {"inputs", inputs},
                {"shapes", textOrNull(shapes)},
                {"targets", targets},
                {"loss", loss},
                {"batch_size", batchSize}});
    askPython(job, progress);
    return {.source = output.string() + ":build", .python = python};
}

std::filesystem::path Attachment::usualOutput() const
{
    const std::string name = std::filesystem::path(weights.empty() ? code : weights).filename();
    return std::filesystem::path(code).replace_filename(name.substr(0, name.find('.', 1)) + "_source.py");
}

} // namespace halfwise
