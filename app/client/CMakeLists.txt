halfwise_library(client
    SOURCES Attachment.cpp Cache.cpp Capture.cpp CaptureCache.cpp EngineClient.cpp Examples.cpp Exporter.cpp Gains.cpp
            HelperProcess.cpp Installation.cpp Interpreters.cpp Opening.cpp PlanFigures.cpp Project.cpp
            PythonJobs.cpp RemoteEngine.cpp RemoteModel.cpp Runner.cpp RunnerPlaces.cpp ScratchFile.cpp ShellWords.cpp
            ExportDestination.cpp InputFiles.cpp
    PUBLIC halfwise::protocol Threads::Threads
    PRIVATE PkgConfig::zlib)
