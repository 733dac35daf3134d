halfwise_library(numeric PUBLIC halfwise::base
    PRIVATE hwy::hwy OpenMP::OpenMP_CXX)
# The plain loops rely on the vectoriser, which will not turn a comparison into a select while it might trap.
# Their rows are long, so a second, narrower copy of each loop for the last few values would only slow the build.
target_compile_options(halfwise_numeric PRIVATE -O3 -fno-trapping-math
    $<$<CXX_COMPILER_ID:GNU>:--param=vect-epilogues-nomask=0>)
# Highway includes a file again for each instruction set.
set_target_properties(halfwise_numeric PROPERTIES UNITY_BUILD OFF)
# Low-bit formats round after every step, which a fused multiply and add would not.
set_source_files_properties(lowbit/Quantise.cpp lowbit/Feedback.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off
    # They are plain loops, slow to compile for each instruction set. A CPU without AVX2 takes the baseline's.
    COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4)")
