halfwise_library(client
    SOURCES Capture.cpp EngineClient.cpp Examples.cpp Exporter.cpp HelperProcess.cpp Installation.cpp Opening.cpp
            PythonJobs.cpp Runner.cpp ScratchFile.cpp
    PUBLIC halfwise::protocol Threads::Threads)
