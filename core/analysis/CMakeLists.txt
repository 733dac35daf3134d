halfwise_library(analysis PUBLIC halfwise::graph halfwise::report)
halfwise_optimise_lightly(halfwise_analysis -O1)
