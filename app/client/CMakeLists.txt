halfwise_library(client PUBLIC halfwise::protocol halfwise::export halfwise::training Threads::Threads
    PRIVATE PkgConfig::zlib)
