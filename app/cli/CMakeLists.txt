halfwise_find_sources(sources)
add_executable(halfwise ${sources})
target_link_libraries(halfwise PRIVATE halfwise::jobs CLI11::CLI11)
halfwise_compile_in_groups(halfwise)
