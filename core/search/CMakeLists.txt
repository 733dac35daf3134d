halfwise_library(search PUBLIC halfwise::analysis)
