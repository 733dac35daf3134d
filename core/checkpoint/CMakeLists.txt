halfwise_library(checkpoint PUBLIC halfwise::numeric
    PRIVATE OpenMP::OpenMP_CXX PkgConfig::hdf5 PkgConfig::liblzf PkgConfig::libzip PkgConfig::zlib)
