#pragma once

// A model as it travels between a remote engine and its client: paths, names, dtypes and shapes, and no values.

#include "app/client/Opening.h"

namespace halfwise {

/// The size and the time of a file, which are the same on every machine that mounts it. Empty if it is not there.
std::string stampOf(const std::filesystem::path& file);

/// The start of a request about a model that the engine has opened.
OrderedJson requestAbout(std::string_view type, const Model& model);
/// On the engine's side. Throws if the model's file has changed since it was opened.
Model modelInRequest(const Json& request);

OrderedJson openModelToJson(const OpenModel& opened);
/// The tree is read from the file if this machine shares that. Otherwise reading a tensor throws.
OpenModel openModelFromJson(const Json& json, Server server);

/// Whether one plan and one selection fit both.
bool haveSameOutline(const ModuleTree& a, const ModuleTree& b);

} // namespace halfwise
