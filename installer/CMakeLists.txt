# What `cmake --install`, the .deb and pip put in place. The programs find each other and their data from their own
# place, so they lie in a folder of their own, as they do in the build.
if(SKBUILD)
    set(home halfwise/programs)
else()
    set(home lib/halfwise)
endif()
set(shared ${home}/share/halfwise)

install(TARGETS halfwise DESTINATION ${home}/bin)
if(HALFWISE_GUI)
    install(TARGETS halfwise-gui halfwise-askpass DESTINATION ${home}/bin)
endif()
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${shared})

if(HALFWISE_PYTHON)
    # The launcher finds PyTorch on the user's machine, so the path that the build had must go.
    install(PROGRAMS $<TARGET_FILE:halfwise-engine> DESTINATION ${home}/bin RENAME halfwise-engine.bin)
    install(CODE "
        set(engine \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${home}/bin/halfwise-engine.bin\")
        file(RPATH_REMOVE FILE \${engine})
        execute_process(COMMAND \"${CMAKE_STRIP}\" \${engine})")
    foreach(name halfwise-engine halfwise-python)
        install(PROGRAMS launcher.sh DESTINATION ${home}/bin RENAME ${name})
    endforeach()
    install(PROGRAMS install-pytorch DESTINATION ${home}/bin RENAME halfwise-install-pytorch)

    file(STRINGS ${HALFWISE_TORCH_ROOT}/version.py release REGEX "^__version__")
    string(REGEX MATCH "[0-9]+\\.[^'\"+]+" release "${release}")
    # The launcher reads three lines. The fourth renews cached captures after an update.
    file(GENERATE OUTPUT built-for.txt
         CONTENT "${release}\n$<IF:$<BOOL:${LIBTORCH_HAS_CUDA}>,cuda,cpu>\n\n${HALFWISE_BRIDGE_DIGEST}\n")
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/built-for.txt requirements.txt
            setup.sh build.sh choose-python.sh choose-pytorch.sh debian-packages.sh python-packages.sh reporting.sh
            DESTINATION ${shared})
    install(DIRECTORY ${PROJECT_SOURCE_DIR}/app/python/halfwise DESTINATION ${shared}/python PATTERN __pycache__ EXCLUDE)
    install(DIRECTORY ${PROJECT_BINARY_DIR}/share/halfwise/examples ${PROJECT_BINARY_DIR}/share/halfwise/probe
            DESTINATION ${shared} PATTERN __pycache__ EXCLUDE)
endif()
if(SKBUILD)
    return()
endif()

add_custom_command(
    OUTPUT halfwise.1.gz
    COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/desktop/man-page.sh $<TARGET_FILE:halfwise> | gzip -9n > halfwise.1.gz
    DEPENDS halfwise desktop/man-page.sh
    VERBATIM)
add_custom_target(manual ALL DEPENDS halfwise.1.gz)
file(CREATE_LINK ../${home}/bin/halfwise ${CMAKE_CURRENT_BINARY_DIR}/halfwise SYMBOLIC)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/halfwise DESTINATION bin)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/halfwise.1.gz DESTINATION share/man/man1)
install(PROGRAMS desktop/choices.sh DESTINATION ${home}/bin RENAME halfwise-choices)
install(FILES desktop/completion.bash DESTINATION share/bash-completion/completions RENAME halfwise)
install(FILES desktop/completion.zsh DESTINATION share/zsh/vendor-completions RENAME _halfwise)
install(FILES desktop/completion.fish DESTINATION share/fish/vendor_completions.d RENAME halfwise.fish)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION share/doc/halfwise)
install(FILES ${PROJECT_SOURCE_DIR}/README.md desktop/copyright DESTINATION share/doc/halfwise)
if(HALFWISE_GUI)
    install(FILES desktop/halfwise.desktop DESTINATION share/applications)
    install(FILES desktop/mime.xml DESTINATION share/mime/packages RENAME halfwise.xml)
    install(FILES desktop/metainfo.xml DESTINATION share/metainfo RENAME app.halfwise.Halfwise.metainfo.xml)
    install(FILES ${PROJECT_SOURCE_DIR}/resources/halfwise.svg DESTINATION share/icons/hicolor/scalable/apps)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME halfwise)
set(CPACK_PACKAGE_CONTACT "The Halfwise project")
set(CPACK_PACKAGE_DESCRIPTION "Halfwise shows where a PyTorch model breaks in fp16 or bf16, and exports it
under a plan of dtypes. It inspects and converts checkpoints at once. To run
models, 'halfwise doctor --install' puts PyTorch into the user's own cache.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${HALFWISE_TORCH_ROOT}/lib)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "python3 (>= 3.10), python3-venv, ca-certificates, qt6-qpa-plugins")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "fonts-dejavu-core")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "openssh-client")
include(CPack)
