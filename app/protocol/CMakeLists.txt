halfwise_library(protocol
    SOURCES Link.cpp Messages.cpp
    PUBLIC halfwise::report Threads::Threads)
