halfwise_library(jobs PUBLIC halfwise::sources halfwise::watch)
