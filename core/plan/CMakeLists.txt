halfwise_library(plan PUBLIC halfwise::checkpoint)
