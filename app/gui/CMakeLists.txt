halfwise_library(gui
    EXCEPT main.cpp remote/askpass.cpp
    PUBLIC halfwise::diagram halfwise::jobs halfwise::search Qt6::Widgets QCustomPlotQt6::QCustomPlotQt6)
# AUTOMOC finds a header that has no .cpp file only if the target lists it.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS *.h)
target_sources(halfwise_gui PRIVATE ${headers})
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES) # nothing else compiles while moc runs
set_target_properties(halfwise_gui PROPERTIES AUTOMOC ON AUTOGEN_PARALLEL ${cores})
halfwise_compile_in_groups(halfwise_gui PARTS 3)

add_executable(halfwise-gui main.cpp)
target_link_libraries(halfwise-gui PRIVATE halfwise::gui)

add_executable(halfwise-askpass remote/askpass.cpp)
target_link_libraries(halfwise-askpass PRIVATE halfwise_options Qt6::Widgets)
add_dependencies(halfwise-gui halfwise-askpass)
