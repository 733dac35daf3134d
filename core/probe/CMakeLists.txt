halfwise_library(probe PUBLIC halfwise::numeric)
