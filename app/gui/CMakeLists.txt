halfwise_library(gui
    EXCEPT main.cpp remote/askpass.cpp
    PUBLIC halfwise::diagram halfwise::jobs halfwise::search Qt6::Widgets QCustomPlotQt6::QCustomPlotQt6)
# AUTOMOC finds a header that has no .cpp file only if the target lists it.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS *.h)
target_sources(halfwise_gui PRIVATE ${headers})
get_target_property(moc Qt6::moc LOCATION)
configure_file(${PROJECT_SOURCE_DIR}/cmake/moc-without-includes.in moc @ONLY
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
set_target_properties(halfwise_gui PROPERTIES AUTOMOC ON AUTOMOC_EXECUTABLE ${CMAKE_CURRENT_BINARY_DIR}/moc)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/halfwise_gui_autogen/mocs_compilation.cpp
    PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Og>)
halfwise_compile_in_groups(halfwise_gui PARTS 2)
halfwise_optimise_lightly(halfwise_gui -O1)

add_executable(halfwise-gui main.cpp)
target_link_libraries(halfwise-gui PRIVATE halfwise::gui)

add_executable(halfwise-askpass remote/askpass.cpp)
target_link_libraries(halfwise-askpass PRIVATE halfwise_options Qt6::Widgets)
add_dependencies(halfwise-gui halfwise-askpass)
