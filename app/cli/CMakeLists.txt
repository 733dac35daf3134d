add_executable(halfwise
    AttachCommand.cpp BenchCommand.cpp CacheCommand.cpp CaptureCommand.cpp CommandList.cpp CompareCommand.cpp
    ConvertCommand.cpp DoctorCommand.cpp Help.cpp InspectCommand.cpp Options.cpp PlannedJob.cpp Printing.cpp ReportCommand.cpp
    RunCommand.cpp SearchCommand.cpp Terminal.cpp TrainCommand.cpp WindowCommand.cpp main.cpp)
target_link_libraries(halfwise PRIVATE halfwise::client CLI11::CLI11)
halfwise_compile_in_groups(halfwise)
