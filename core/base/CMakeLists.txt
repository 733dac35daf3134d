halfwise_library(base PUBLIC fmt::fmt nlohmann_json::nlohmann_json)
