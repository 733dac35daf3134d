halfwise_library(sources PUBLIC halfwise::process halfwise::export PRIVATE halfwise::graph PkgConfig::zlib)
halfwise_optimise_lightly(halfwise_sources -Og)
