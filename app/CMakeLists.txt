# What the three programs share.
halfwise_library(jobs FOLDERS protocol process sources jobs
    PUBLIC halfwise::results Threads::Threads
    PRIVATE PkgConfig::zlib)
halfwise_optimise_lightly(halfwise_jobs -Og)

# The linker keeps the first copy that it sees of each template's instance. The fully optimised libraries therefore come
# before the lightly optimised ones, which is where a link option puts them.
foreach(name base model probe results)
    target_link_options(halfwise_jobs INTERFACE LINKER:--whole-archive,$<TARGET_FILE:halfwise_${name}>,--no-whole-archive)
endforeach()

add_subdirectory(cli)
