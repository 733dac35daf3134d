find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    # With paths relative to the checkout, a second checkout reuses the objects of the first.
    set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE_PROGRAM})
    set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()

add_library(halfwise_options INTERFACE)
target_include_directories(halfwise_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(halfwise_options INTERFACE HALFWISE_VERSION="${PROJECT_VERSION}")
# GCC 12's -Wrestrict fires inside std::string's own code.
target_compile_options(halfwise_options INTERFACE
    -Wall -Wextra -Wno-missing-field-initializers $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)

# Most of the time of the compiler and of clang-tidy goes into the headers of Qt, PyTorch and nlohmann-json, so they read
# them once for several files. File-local names must then differ within a target.
function(halfwise_compile_in_groups target)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ${HALFWISE_UNITY} UNITY_BUILD_BATCH_SIZE 13)
endfunction()

# Lists the sources in the current folder and its subfolders, so that a new file needs no entry anywhere.
function(halfwise_find_sources variable)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
    set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# halfwise_library(NAME [EXCEPT sources] [PUBLIC libraries] [PRIVATE libraries]) defines halfwise::NAME from the folder.
function(halfwise_library name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "EXCEPT;PUBLIC;PRIVATE")
    halfwise_find_sources(sources)
    list(REMOVE_ITEM sources "" ${arg_EXCEPT})
    add_library(halfwise_${name} STATIC ${sources})
    add_library(halfwise::${name} ALIAS halfwise_${name})
    target_link_libraries(halfwise_${name} PUBLIC halfwise_options ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
    halfwise_compile_in_groups(halfwise_${name})
endfunction()
