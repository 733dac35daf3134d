#pragma once

// A model as it travels between a remote engine and its client: paths, names, dtypes and shapes, and no values.

#include "app/sources/Opening.h"

namespace halfwise {

/// The folders of a client, by which a server makes sense of the paths that the user typed there.
struct ClientFolders {
    std::string working;
    std::string home;

    static ClientFolders own();
};
HALFWISE_DECLARE_JSON(ClientFolders);

/// The body of an `open` request to a remote engine.
struct OpenRequest {
    CaptureRequest model;
    ClientFolders client;
    bool carriesPlan = false;
};
HALFWISE_DECLARE_JSON(OpenRequest);

/// Returns a JSON request of this type for a remote engine, which names a model that this engine has opened.
OrderedJson requestAbout(std::string_view type, const Model& model);
/// Returns the model that a request from `requestAbout` names. Throws if its file has changed since it was opened.
Model modelInRequest(const Json& request);

/// Encodes an opened model as the JSON with which a remote engine answers an `open` request.
OrderedJson openModelToJson(const OpenModel& opened);
/// Reads a remote engine's answer to `open`. The tree comes from the model's file if this machine shares it; otherwise
/// reading a tensor's values throws.
OpenModel openModelFromJson(const Json& json, Server server);

/// Returns true if two trees have the same modules and tensors, so that one plan and one selection fit both.
bool haveSameOutline(const ModuleTree& a, const ModuleTree& b);

} // namespace halfwise
