halfwise_library(process PUBLIC halfwise::protocol Threads::Threads)
