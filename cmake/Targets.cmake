find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    # With paths relative to the checkout, a second checkout reuses the objects of the first. Huge pages spare the
    # compiler some of its page faults.
    set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1
        GLIBC_TUNABLES=glibc.malloc.hugetlb=1 ${CCACHE_PROGRAM})
    set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()

add_library(halfwise_options INTERFACE)
target_include_directories(halfwise_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(halfwise_options INTERFACE HALFWISE_VERSION="${PROJECT_VERSION}")
# GCC 12's -Wrestrict fires inside std::string's own code.
target_compile_options(halfwise_options INTERFACE
    -Wall -Wextra -Wno-missing-field-initializers $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)

# GCC spends a fifth of its time on collecting garbage, unless it may first use a gigabyte or two. The code is the same.
cmake_host_system_information(RESULT megabytes QUERY TOTAL_PHYSICAL_MEMORY)
if(megabytes GREATER 7000)
    target_compile_options(halfwise_options INTERFACE $<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=786432>)
endif()

# Most of the time of the compiler and of clang-tidy goes into the headers and templates of Qt, PyTorch, nlohmann-json
# and the standard library. So they take a target as one unit, or as that many PARTS. File-local names must then differ
# within a target.
function(halfwise_compile_in_groups target)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" PARTS "")
    set(size 0)
    if(arg_PARTS)
        get_target_property(sources ${target} SOURCES)
        list(FILTER sources INCLUDE REGEX "\\.cpp$")
        list(LENGTH sources count)
        math(EXPR size "(${count} + ${arg_PARTS} - 1) / ${arg_PARTS}")
    endif()
    set_target_properties(${target} PROPERTIES UNITY_BUILD ${HALFWISE_UNITY} UNITY_BUILD_BATCH_SIZE ${size})
endfunction()

# Lowers the optimisation of a target that has no loop over a tensor's values. -Og suits one that only connects others,
# and compiles faster even than -O0. -O1 suits one that does a little for each operation, module or step.
function(halfwise_optimise_lightly target level)
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:${level}>)
endfunction()

# Lists the sources in these folders and their subfolders, so that a new file needs no entry anywhere.
function(halfwise_find_sources variable)
    set(sources)
    foreach(folder IN LISTS ARGN)
        file(GLOB_RECURSE found CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.cpp)
        list(APPEND sources ${found})
    endforeach()
    set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# halfwise_library(NAME [FOLDERS folders] [EXCEPT sources] [PUBLIC libraries] [PRIVATE libraries]) defines halfwise::NAME,
# by default from the current folder.
function(halfwise_library name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;EXCEPT;PUBLIC;PRIVATE")
    if(NOT arg_FOLDERS)
        set(arg_FOLDERS ${CMAKE_CURRENT_SOURCE_DIR})
    endif()
    halfwise_find_sources(sources ${arg_FOLDERS})
    list(REMOVE_ITEM sources "" ${arg_EXCEPT})
    add_library(halfwise_${name} STATIC ${sources})
    add_library(halfwise::${name} ALIAS halfwise_${name})
    target_link_libraries(halfwise_${name} PUBLIC halfwise_options ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
    halfwise_compile_in_groups(halfwise_${name})
endfunction()
