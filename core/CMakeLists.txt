# Several folders share a library, and so a unit of compilation, since every unit instantiates the same templates again.
# Ninja starts compiling in this order. With the many small files of numeric last, all cores finish together.
halfwise_library(model FOLDERS checkpoint plan diff graph
    PUBLIC halfwise::numeric
    PRIVATE OpenMP::OpenMP_CXX Threads::Threads PkgConfig::hdf5 PkgConfig::liblzf PkgConfig::libpcre2-8
    PkgConfig::libzip PkgConfig::zlib)
target_include_directories(halfwise_model SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})

# Of the analysis, the command line needs only these files.
set(shared_analysis analysis/MeasuredPass.cpp analysis/Measurement.cpp analysis/WeightFindings.cpp)
halfwise_library(results FOLDERS export report training watch EXCEPT training/TrainingAnalysis.cpp
    PUBLIC halfwise::model halfwise::probe
    PRIVATE PkgConfig::hdf5 PkgConfig::zlib)
target_sources(halfwise_results PRIVATE ${shared_analysis})
halfwise_optimise_lightly(halfwise_results -O1)

foreach(template FolderSnippet Snippet TrainingSnippet UniformSnippet)
    file(READ export/${template}.py.in ${template})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS export/${template}.py.in)
endforeach()
set(runtime ${PROJECT_SOURCE_DIR}/app/python/halfwise/runtime.py)
file(READ ${runtime} Runtime)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${runtime})
configure_file(export/SnippetTemplates.h.in SnippetTemplates.h @ONLY)
target_include_directories(halfwise_results PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

halfwise_library(search FOLDERS analysis search EXCEPT ${shared_analysis} PUBLIC halfwise::results)
target_sources(halfwise_search PRIVATE training/TrainingAnalysis.cpp)
halfwise_optimise_lightly(halfwise_search -O1)

# A watched program loads these three, and must not get HDF5 with them.
halfwise_library(probe FOLDERS probe PUBLIC halfwise::numeric)
halfwise_library(base FOLDERS base PUBLIC fmt::fmt nlohmann_json::nlohmann_json)
add_subdirectory(numeric)
