halfwise_library(plan
    SOURCES Blocks.cpp CarryOver.cpp EmbeddedPlan.cpp Export.cpp ExportRun.cpp FolderContents.cpp FolderExport.cpp
            LossScale.cpp ModuleTree.cpp NameGroups.cpp Pins.cpp PipelineExport.cpp Plan.cpp Presets.cpp
            PlanKeys.cpp Resolution.cpp RuleWriter.cpp Snippet.cpp Totals.cpp
    PUBLIC halfwise::checkpoint)

foreach(template Snippet TrainingSnippet UniformSnippet)
    file(READ ${template}.py.in ${template})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${template}.py.in)
endforeach()
configure_file(SnippetTemplates.h.in SnippetTemplates.h @ONLY)
target_include_directories(halfwise_plan PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
