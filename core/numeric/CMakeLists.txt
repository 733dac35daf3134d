halfwise_library(numeric EXCEPT lowbit/Feedback.cpp PUBLIC halfwise::base)
# GPTQ's rounding, for which the command line need not wait, since only the engine calls it.
add_library(halfwise_feedback STATIC lowbit/Feedback.cpp)
target_link_libraries(halfwise_feedback PUBLIC halfwise::numeric)

foreach(target halfwise_numeric halfwise_feedback)
    target_link_libraries(${target} PRIVATE hwy::hwy OpenMP::OpenMP_CXX)
    # The plain loops rely on the vectoriser, which will not turn a comparison into a select while it might trap. Their
    # rows are long, so a second, narrower copy of each loop for the last few values would only slow the build.
    target_compile_options(${target} PRIVATE -O3 -fno-trapping-math
        $<$<CXX_COMPILER_ID:GNU>:--param=vect-epilogues-nomask=0>)
    # Highway includes a file again for each instruction set.
    set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)
endforeach()

# Each instruction set takes time to compile. A CPU that has none of the others takes the baseline's.
set_source_files_properties(Compare.cpp Convert.cpp Scan.cpp Updates.cpp PROPERTIES
    COMPILE_DEFINITIONS HWY_DISABLED_TARGETS=HWY_SSSE3)
# Low-bit formats round after every step, which a fused multiply and add would not.
set_source_files_properties(lowbit/Quantise.cpp lowbit/Feedback.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off
    COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4)")
