halfwise_library(protocol PUBLIC halfwise::graph halfwise::report Threads::Threads)
halfwise_optimise_lightly(halfwise_protocol -O1)
