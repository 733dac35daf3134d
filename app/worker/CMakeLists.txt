add_executable(halfwise-engine Inbox.cpp ModelService.cpp ServerPaths.cpp main.cpp)
target_link_libraries(halfwise-engine PRIVATE halfwise::engine halfwise::client)
halfwise_compile_in_groups(halfwise-engine)
