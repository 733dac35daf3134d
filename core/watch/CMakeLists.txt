halfwise_library(watch PUBLIC halfwise::probe halfwise::training)
