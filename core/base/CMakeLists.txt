halfwise_library(base
    SOURCES AtomicFile.cpp ByteSize.cpp Escaping.cpp Glob.cpp Json.cpp MappedFile.cpp Mappings.cpp Rehearsal.cpp
            Sheet.cpp Text.cpp
    PUBLIC fmt::fmt nlohmann_json::nlohmann_json)
