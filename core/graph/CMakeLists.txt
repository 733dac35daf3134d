halfwise_library(graph PUBLIC halfwise::plan)
