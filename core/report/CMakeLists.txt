halfwise_library(report PUBLIC halfwise::plan PRIVATE halfwise::export PkgConfig::hdf5)
