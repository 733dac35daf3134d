halfwise_library(training PUBLIC halfwise::analysis)
