add_custom_target(core-tests)

# halfwise_test(folder/Name LIBRARY): a Qt Test program from folder/Name.cpp.
function(halfwise_test path library)
    cmake_path(GET path FILENAME name)
    add_executable(${name} ${path}.cpp)
    set_target_properties(${name} PROPERTIES AUTOMOC ON)
    target_link_libraries(${name} PRIVATE halfwise::${library} Qt6::Test ${ARGN})
    if(NOT library STREQUAL numeric) # optimising the others takes longer than running them
        target_compile_options(${name} PRIVATE -O0)
    endif()
    add_test(NAME ${path} COMMAND ${name})
    set_tests_properties(${path} PROPERTIES ENVIRONMENT QT_QPA_PLATFORM=offscreen TIMEOUT 600)
    if(NOT library STREQUAL engine)
        add_dependencies(core-tests ${name})
        set_tests_properties(${path} PROPERTIES LABELS core)
    endif()
endfunction()

# Each tests/PART/*Test.cpp is a suite for core/PART or app/PART.
foreach(part base numeric checkpoint plan diff graph export report analysis diagram search training watch
        process sources jobs)
    file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${part}/*Test.cpp)
    foreach(suite IN LISTS suites)
        cmake_path(REMOVE_EXTENSION suite)
        if(TARGET halfwise::${part})
            halfwise_test(${suite} ${part} halfwise::model hwy::hwy)
        else()
            halfwise_test(${suite} jobs halfwise::search)
        endif()
    endforeach()
endforeach()
target_link_libraries(DiagramTest PRIVATE halfwise::search)
target_link_libraries(LowBitTest PRIVATE halfwise_feedback)
halfwise_test(fuzz/FindingsTest fuzz_targets)
target_compile_definitions(FindingsTest PRIVATE FINDINGS="${CMAKE_CURRENT_SOURCE_DIR}/fuzz/findings")
target_compile_definitions(SourcesTest PRIVATE RELEASED="${CMAKE_CURRENT_SOURCE_DIR}/released")

if(LIBTORCH_HAS_CUDA)
    add_subdirectory(gpu/simulated)
endif()

if(HALFWISE_PYTHON)
    add_library(mock_driver SHARED engine/MockDriver.cpp)
    set_target_properties(mock_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY mock-driver)
    target_link_options(mock_driver INTERFACE LINKER:--no-as-needed) # so that dlopen finds it loaded

    halfwise_test(engine/DeviceTest engine halfwise::jobs halfwise_gpu_on_host LibTorch::LibTorch)
    halfwise_test(engine/EngineTest engine halfwise::jobs LibTorch::LibTorch)
    halfwise_test(engine/ScanOnceTest engine LibTorch::LibTorch)
    halfwise_test(engine/GpuSupportTest engine LibTorch::LibTorch mock_driver)
    add_dependencies(DeviceTest examples)
    add_dependencies(EngineTest examples)

    # The window's suites are one program, which is compiled in a fraction of the time of one for each.
    set(suites DiffPageTest FileWorkTest FormatLanesTest FormatsPageTest GraphPageTest OwnModelTest PlansTest PlotsTest
        ProjectTest QualityPageTest ReloadTest RemoteEngineTest SearchPageTest TasksTest TrainingPageTest TreeTest
        VerdictTest WatchPageTest WeightsPageTest WindowTest)
    add_executable(WindowSuites gui/Suites.cpp)
    foreach(suite IN LISTS suites)
        target_sources(WindowSuites PRIVATE gui/${suite}.cpp)
        add_test(NAME gui/${suite} COMMAND WindowSuites ${suite})
        set_tests_properties(gui/${suite} PROPERTIES ENVIRONMENT QT_QPA_PLATFORM=offscreen TIMEOUT 600)
    endforeach()
    set_target_properties(WindowSuites PROPERTIES AUTOMOC ON UNITY_BUILD ${HALFWISE_UNITY} UNITY_BUILD_BATCH_SIZE 0)
    target_compile_options(WindowSuites PRIVATE -O0 $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
    target_link_libraries(WindowSuites PRIVATE halfwise::gui Qt6::Test)
    add_dependencies(WindowSuites examples halfwise-engine)

    foreach(path bench/WindowBench tour/Tour)
        cmake_path(GET path FILENAME name)
        add_executable(${name} EXCLUDE_FROM_ALL ${path}.cpp)
        target_link_libraries(${name} PRIVATE halfwise::gui Qt6::Test)
        add_dependencies(${name} examples halfwise-engine)
    endforeach()
    target_compile_options(Tour PRIVATE -O0)
endif()
