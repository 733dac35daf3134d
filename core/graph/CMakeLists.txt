halfwise_library(graph
    SOURCES Alignment.cpp Boundaries.cpp Graph.cpp Program.cpp Site.cpp TraceReader.cpp
    PUBLIC halfwise::plan)
