# Defines LibTorch::LibTorch from the torch package of HALFWISE_PYTHON. PyTorch's own CMake package is not used,
# because it refuses to configure unless a matching CUDA Toolkit is installed.
execute_process(
    COMMAND ${HALFWISE_PYTHON} -c
        "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0], end='')"
    OUTPUT_VARIABLE torch_root RESULT_VARIABLE failed ERROR_QUIET)
if(failed OR NOT EXISTS "${torch_root}/version.py")
    message(FATAL_ERROR "${HALFWISE_PYTHON} has no PyTorch. Install torch 2.11 or later there, or name another Python.")
endif()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${torch_root}/version.py)
file(STRINGS ${torch_root}/version.py torch_version REGEX "^__version__")
string(REGEX MATCH "[0-9]+\\.[0-9]+" torch_version "${torch_version}")
if(torch_version VERSION_LESS 2.11)
    message(FATAL_ERROR "${HALFWISE_PYTHON} has PyTorch ${torch_version}, and Halfwise needs 2.11 or later.")
endif()
set(HALFWISE_TORCH_ROOT ${torch_root} CACHE INTERNAL "For installer/pack")
message(STATUS "PyTorch ${torch_version}: ${torch_root}")

# The wheel also ships the headers of its own dependencies, and its fmt must not take the place of ours.
set(torch_headers ${PROJECT_BINARY_DIR}/libtorch-include)
file(MAKE_DIRECTORY ${torch_headers})
foreach(folder ATen c10 caffe2 torch)
    file(CREATE_LINK ${torch_root}/include/${folder} ${torch_headers}/${folder} SYMBOLIC)
endforeach()

add_library(LibTorch::LibTorch INTERFACE IMPORTED)
target_include_directories(LibTorch::LibTorch INTERFACE ${torch_headers})
target_link_libraries(LibTorch::LibTorch INTERFACE -ltorch_cpu -lc10)
# The search path also gives our own OpenMP code PyTorch's runtime, so that the two share their threads.
# What PyTorch's libraries need in turn is found at run time, through their own search paths.
target_link_options(LibTorch::LibTorch INTERFACE
    -L${torch_root}/lib LINKER:-rpath,${torch_root}/lib LINKER:--allow-shlib-undefined)

if(EXISTS ${torch_root}/lib/libtorch_cuda.so)
    set(LIBTORCH_HAS_CUDA TRUE)
    # Nothing names a symbol of libtorch_cuda: it registers itself. Left to itself the linker drops it, and the GPU too.
    target_link_libraries(LibTorch::LibTorch INTERFACE
        -Wl,--push-state,--no-as-needed,-ltorch_cuda,-lc10_cuda,--pop-state)
endif()
