#include "app/sources/Attachment.h"

#include "app/process/PythonProcess.h"
#include "app/sources/InputFiles.h"
#include "core/base/JsonFields.h"
#include "core/checkpoint/Checkpoint.h"

namespace halfwise {

HALFWISE_JSON(Outline::Method, ("name", name), ("shapes", shapes))
HALFWISE_JSON(Outline::Maker, ("name", name), ("is_source", isSource), ("arguments", arguments), ("methods", methods))
HALFWISE_JSON(Outline, ("makers", makers), ("entries", entries))

namespace {

OrderedJson jobFor(const Attachment& attachment, std::string_view type)
{
    if (!attachment.weights.empty())
        openCheckpoint(attachment.weights); // refuses a damaged file with a clearer message than Python's
    return {{"type", type},
            {"code", attachment.code},
            {"weights", attachment.weights},
            {"weights_set", attachment.weightsSet},
            {"python", attachment.python}};
}

} // namespace

Outline Attachment::outline(const Progress& progress) const
{
    return askPython(jobFor(*this, "outline"), progress).get<Outline>();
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
                {"arguments", arguments},
                {"method", method},
                {"inputs", inputs},
                {"shapes", shapes},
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
