halfwise_library(sources PUBLIC halfwise::process halfwise::export PRIVATE halfwise::graph PkgConfig::zlib)
