halfwise_library(checkpoint PUBLIC halfwise::numeric
    PRIVATE OpenMP::OpenMP_CXX PkgConfig::hdf5 PkgConfig::liblzf PkgConfig::libpcre2-8 PkgConfig::libzip
    PkgConfig::zlib)
target_include_directories(halfwise_checkpoint SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
