halfwise_library(protocol PUBLIC halfwise::report Threads::Threads)
