halfwise_library(process PUBLIC halfwise::protocol Threads::Threads)
halfwise_optimise_lightly(halfwise_process -Og)
