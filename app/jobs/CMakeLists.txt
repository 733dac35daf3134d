halfwise_library(jobs PUBLIC halfwise::diff halfwise::sources halfwise::watch)
