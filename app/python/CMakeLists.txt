function(quote_for_shell variable text)
    string(REPLACE "'" "'\\''" text "${text}")
    set(${variable} "'${text}'" PARENT_SCOPE)
endfunction()

# Cached captures and the example are made again when halfwise-python changes, so it holds a digest of the package.
file(GLOB_RECURSE bridge_sources CONFIGURE_DEPENDS halfwise/*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${bridge_sources})
set(bridge_digest "")
foreach(source IN LISTS bridge_sources)
    file(SHA256 ${source} source_digest)
    string(SHA256 bridge_digest "${bridge_digest}${source_digest}")
endforeach()
set(HALFWISE_BRIDGE_DIGEST ${bridge_digest} PARENT_SCOPE)

quote_for_shell(quoted_python ${HALFWISE_PYTHON})
quote_for_shell(quoted_executable ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/halfwise)
quote_for_shell(quoted_package_folder ${CMAKE_CURRENT_SOURCE_DIR})
configure_file(halfwise-python.in ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/halfwise-python @ONLY
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
