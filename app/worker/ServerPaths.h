#pragma once

// Finds the files on this server that a user meant by the paths that they typed on their own machine.

#include "app/sources/RemoteModel.h"

namespace halfwise {

std::string hostName();

/// Replaces each path in the request by the first of these that exists here: the path that the client would mean, that
/// path with this machine's home folder for the client's, and the path from the engine's working folder. Throws if none
/// exists, unless the text may be a hub id or the name of a program.
CaptureRequest withServerPaths(CaptureRequest request, const ClientFolders& client);

} // namespace halfwise
