halfwise_library(report PUBLIC halfwise::plan PRIVATE halfwise::export PkgConfig::hdf5)
halfwise_optimise_lightly(halfwise_report -O1)
