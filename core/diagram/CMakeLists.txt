halfwise_library(diagram PUBLIC halfwise::results PRIVATE PkgConfig::libgvc)
# Graphviz's headers define names such as `path`, `box` and `MAX`.
set_source_files_properties(Dot.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
