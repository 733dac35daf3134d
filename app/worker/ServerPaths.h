#pragma once

// Finds the files on this server that a user meant by the paths that they typed on their own machine.

#include "app/sources/RemoteModel.h"

namespace halfwise {

/// Translates the paths that a user typed on a client to paths on this server. Each is tried from the client's working
/// folder, then with the client's home folder replaced by the server's, then from the engine's working folder. Throws
/// if a path is not found, unless it may be a hub id or a program's name.
CaptureRequest withServerPaths(CaptureRequest request, const ClientFolders& client);
/// Does the same for one file.
std::string withServerPath(const std::string& path, const ClientFolders& client);
/// Does the same for the files of metrics, and for the data, that a job about the live model names.
OrderedJson jobWithServerPaths(const Json& given, const ClientFolders& client);

} // namespace halfwise
