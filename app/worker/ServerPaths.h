#pragma once

// What the paths that a user has typed on one machine mean on this one.

#include "app/client/PythonJobs.h"

namespace halfwise {

struct ClientFolders {
    std::string working;
    std::string home;
};

std::string hostName();

/// Each path becomes the first of these that exists here: the one that the client would mean, the same with this
/// machine's home in the place of the client's, and the one from the engine's own folder. Throws if there is none,
/// unless it may be a name: of a model on the hub, or of a program.
CaptureRequest withServerPaths(CaptureRequest request, const ClientFolders& client);

} // namespace halfwise
