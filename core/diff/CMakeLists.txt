halfwise_library(diff PUBLIC halfwise::plan PRIVATE OpenMP::OpenMP_CXX Threads::Threads)
