halfwise_library(search PUBLIC halfwise::analysis PRIVATE halfwise::export)
