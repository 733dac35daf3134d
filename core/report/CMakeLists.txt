halfwise_library(report PUBLIC halfwise::plan PRIVATE PkgConfig::hdf5)
