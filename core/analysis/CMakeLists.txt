halfwise_library(analysis PUBLIC halfwise::graph halfwise::report)
