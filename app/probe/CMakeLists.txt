# The two libraries that a watched program loads. The main one suits any PyTorch. The ATen part is prebuilt for the
# engine's PyTorch, and its sources lie beside it for any other.
set(folder ${PROJECT_BINARY_DIR}/share/halfwise/probe)

add_library(halfwise-probe SHARED Exports.cpp PythonInterpreter.cpp)
target_link_libraries(halfwise-probe PRIVATE halfwise::probe halfwise_gpu_walk)
target_link_options(halfwise-probe PRIVATE LINKER:-Bsymbolic LINKER:--exclude-libs,libcudart_static.a)
if(TARGET halfwise::gpu)
    target_link_libraries(halfwise-probe PRIVATE halfwise::gpu)
    target_compile_definitions(halfwise-probe PRIVATE HALFWISE_HAS_KERNELS)
endif()
add_custom_target(probe)
add_dependencies(probe halfwise-probe)
# The program has loaded PyTorch's libraries by then. A server's folder has the others beside the probe.
set(placement LIBRARY_OUTPUT_DIRECTORY ${folder} BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
set_target_properties(halfwise-probe PROPERTIES ${placement})

set(aten_sources app/probe/aten/AtenHost.cpp core/engine/device/AtenScanner.cpp core/engine/device/KernelScanner.cpp)
set(aten_headers app/probe/TorchHost.h core/probe/Host.h gpu/Kernels.h gpu/ScanRecord.h)
foreach(name AtenScanner FloatTensors KernelScanner Scanner)
    list(APPEND aten_headers core/engine/device/${name}.h)
endforeach()
foreach(name DType Deviation FloatBits Masks OperatorTraits Scan Statistics)
    list(APPEND aten_headers core/numeric/${name}.h)
endforeach()
foreach(file IN LISTS aten_sources aten_headers)
    configure_file(${PROJECT_SOURCE_DIR}/${file} ${folder}/sources/${file} COPYONLY)
endforeach()
configure_file(sitecustomize.py ${folder}/start/sitecustomize.py COPYONLY)
# In a build, the Python package is still among the sources.
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/app/python ${PROJECT_BINARY_DIR}/share/halfwise/python SYMBOLIC)

if(NOT HALFWISE_PYTHON) # no release of PyTorch has a prebuilt ATen part
    file(CONFIGURE OUTPUT ${folder}/built-for.txt CONTENT "\n")
    return()
endif()

list(TRANSFORM aten_sources PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE aten_paths)
add_library(halfwise-probe-aten SHARED ${aten_paths})
target_compile_definitions(halfwise-probe-aten PRIVATE NDEBUG)
target_include_directories(halfwise-probe-aten SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/libtorch-include)
target_link_directories(halfwise-probe-aten PRIVATE ${HALFWISE_TORCH_ROOT}/lib)
target_link_libraries(halfwise-probe-aten PRIVATE halfwise_options halfwise-probe torch_cpu c10)
target_link_options(halfwise-probe-aten PRIVATE LINKER:--allow-shlib-undefined LINKER:--no-undefined)
halfwise_compile_in_groups(halfwise-probe-aten)
set_target_properties(halfwise-probe-aten PROPERTIES ${placement})
add_dependencies(probe halfwise-probe-aten)
add_dependencies(halfwise-engine probe)

file(STRINGS ${HALFWISE_TORCH_ROOT}/version.py version REGEX "^__version__")
string(REGEX MATCH "[0-9]+\\.[^'\"]+" version "${version}")
file(CONFIGURE OUTPUT ${folder}/built-for.txt CONTENT "${version}\n")
