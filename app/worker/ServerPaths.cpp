#include "app/worker/ServerPaths.h"

#include "app/process/Installation.h"
#include "app/sources/Capture.h"
#include "app/sources/Examples.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"

#include <algorithm>

namespace halfwise {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> placesFor(const std::string& typed, const ClientFolders& client)
{
    const char* ownHome = std::getenv("HOME");
    const fs::path home = ownHome ? ownHome : "/";
    if (typed.starts_with("~/"))
        return {home / typed.substr(2)};

    const fs::path meant = fs::path(client.working) / typed;
    std::vector<std::string> places{meant};
    const auto add = [&](const std::string& place) {
        if (std::count(places.begin(), places.end(), place) == 0)
            places.push_back(place);
    };
    // The client's shell has already put its own home in the place of a tilde.
    if (const fs::path inHome = meant.lexically_relative(client.home); !inHome.empty() && *inHome.begin() != "..")
        add(home / inHome);
    std::error_code ignored;
    add(fs::absolute(typed, ignored));
    return places;
}

std::string located(const std::string& typed, const ClientFolders& client, bool mayBeName)
{
    if (typed.empty())
        return typed;
    const std::vector<std::string> places = placesFor(typed, client);
    for (const std::string& place : places) {
        if (std::error_code ignored; fs::exists(place, ignored))
            return place;
    }
    if (mayBeName)
        return typed;
    throw badInput("{} is not on {}, where the engine looked for {}. Models and data do not travel: copy it there, and "
                   "name its path there.",
                   typed, hostName(), listing(places, places.size()));
}

} // namespace

std::string withServerPath(const std::string& path, const ClientFolders& client)
{
    return located(path, client, false);
}

CaptureRequest withServerPaths(CaptureRequest request, const ClientFolders& client)
{
    std::string& source = request.source;
    if (const std::size_t colon = source.rfind(".py:"); colon != std::string::npos)
        source = located(source.substr(0, colon + 3), client, false) + source.substr(colon + 3);
    else
        source = located(source, client, isSource(source));
    for (const Option<CaptureRequest>& option : kSourceOptions) {
        if (option.isPath && option.text != &CaptureRequest::source && option.text != &CaptureRequest::python)
            option.set(request, located(option.get(request), client,
                                        option.text == &CaptureRequest::data &&
                                            (namesHubData(request) || request.data == kExampleText)));
    }
    // A bare name may be a program on the PATH, whatever folder of that name there is.
    const bool isBare = request.python.find('/') == std::string::npos;
    const fs::path python = located(request.python, client, isBare);
    if (std::error_code ignored;
        !isBare || !fs::is_directory(python, ignored) || fs::exists(python / "bin/python", ignored))
        request.python = python;
    return request;
}

OrderedJson jobWithServerPaths(const Json& given, const ClientFolders& client)
{
    OrderedJson job(given);
    if (given.contains("wanted"))
        job["wanted"] = withServerPaths(given["wanted"].get<CaptureRequest>(), client);
    for (std::size_t index = 0; index < given.value("metrics", Json::array()).size(); ++index) {
        if (const std::string metric = given["metrics"][index]; metric.find(".py:") != std::string::npos)
            job["metrics"][index] = withServerPaths({metric}, client).source;
    }
    return job;
}

} // namespace halfwise
