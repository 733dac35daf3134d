halfwise_library(protocol PUBLIC halfwise::graph halfwise::report Threads::Threads)
