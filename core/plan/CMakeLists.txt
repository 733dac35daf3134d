halfwise_library(plan
    SOURCES Blocks.cpp CarryOver.cpp EmbeddedPlan.cpp Export.cpp ExportedConfig.cpp ExportedFolder.cpp ExportRun.cpp
            FolderContents.cpp FolderExport.cpp LossScale.cpp ModuleTree.cpp NameGroups.cpp OptimizerState.cpp Pins.cpp
            PipelineExport.cpp Plan.cpp PlanKeys.cpp Presets.cpp Resolution.cpp RuleWriter.cpp Snippet.cpp
            Totals.cpp WeightDamage.cpp
    PUBLIC halfwise::checkpoint
    PRIVATE PkgConfig::zlib)

foreach(template Snippet TrainingSnippet UniformSnippet)
    file(READ ${template}.py.in ${template})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${template}.py.in)
endforeach()
set(runtime ${PROJECT_SOURCE_DIR}/app/python/halfwise/runtime.py)
file(READ ${runtime} Runtime)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${runtime})
configure_file(SnippetTemplates.h.in SnippetTemplates.h @ONLY)
target_include_directories(halfwise_plan PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
