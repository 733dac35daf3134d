halfwise_library(numeric PUBLIC halfwise::base
    PRIVATE hwy::hwy OpenMP::OpenMP_CXX)
# The plain loops rely on the vectoriser, which will not turn a comparison into a select while it might trap.
target_compile_options(halfwise_numeric PRIVATE -O3 -fno-trapping-math)
# Highway includes a file again for each instruction set.
set_target_properties(halfwise_numeric PROPERTIES UNITY_BUILD OFF)
# Low-bit formats round after every step, which a fused multiply and add would not.
set_source_files_properties(lowbit/Quantise.cpp lowbit/Feedback.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
