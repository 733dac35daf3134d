halfwise_find_sources(sources ${CMAKE_CURRENT_SOURCE_DIR})
add_executable(halfwise-engine ${sources})
target_link_libraries(halfwise-engine PRIVATE halfwise::engine halfwise::jobs)
halfwise_compile_in_groups(halfwise-engine)
