halfwise_library(export PUBLIC halfwise::plan PRIVATE PkgConfig::zlib)

foreach(template Snippet TrainingSnippet UniformSnippet)
    file(READ ${template}.py.in ${template})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${template}.py.in)
endforeach()
configure_file(SnippetTemplates.h.in SnippetTemplates.h @ONLY)
target_include_directories(halfwise_export PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
