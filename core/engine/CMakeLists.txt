halfwise_library(engine
    EXCEPT device/CudaScanner.cpp device/NoCudaScanner.cpp
    PUBLIC halfwise::search
    PRIVATE halfwise_feedback LibTorch::LibTorch OpenMP::OpenMP_CXX PkgConfig::zlib)

# Only the launch on LibTorch's stream needs CUDA. A CPU can test the rest of what a GPU runs.
if(TARGET halfwise::gpu AND LIBTORCH_HAS_CUDA)
    target_sources(halfwise_engine PRIVATE device/CudaScanner.cpp)
    target_link_libraries(halfwise_engine PRIVATE halfwise::gpu)
else()
    target_sources(halfwise_engine PRIVATE device/NoCudaScanner.cpp)
endif()

halfwise_compile_in_groups(halfwise_engine PARTS 2)
# Its test links it without the rest of the engine.
set_source_files_properties(device/GpuSupport.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
