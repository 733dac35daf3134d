set(example_folder ${PROJECT_BINARY_DIR}/share/halfwise/examples)
foreach(file examples.json half_volumes.py lstm_state.py mask_embedding.py overflowing_norm.py spectral_loss.py
        text.txt)
    configure_file(examples/${file} ${example_folder}/${file} COPYONLY)
endforeach()
if(NOT HALFWISE_PYTHON)
    return()
endif()

# The first example is captured at build time, so that the window opens at once, and so that its graph always comes
# from the engine's own PyTorch. The capture is a step of the engine's set-up, and must not wait for that to end.
add_custom_command(
    OUTPUT ${example_folder}/overflowing_norm.pt2
    COMMAND env HALFWISE_SETTING_UP=1 $<TARGET_FILE:halfwise> capture
        ${CMAKE_CURRENT_SOURCE_DIR}/examples/overflowing_norm.py:build -o ${example_folder}/overflowing_norm.pt2
        > /dev/null
    DEPENDS examples/overflowing_norm.py ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/halfwise-python
    COMMENT "Capturing the built-in example"
    VERBATIM)
add_custom_target(examples ALL DEPENDS ${example_folder}/overflowing_norm.pt2)
