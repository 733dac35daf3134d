halfwise_library(jobs PUBLIC halfwise::sources halfwise::training)
