# pip cannot install Debian's packages. This names all that are missing at once, before a search fails at the first.
set(script [[
    source "$0"
    [ "$1" = 1 ] || window_packages=()
    find_missing_packages "${library_packages[@]}" "${window_packages[@]}"
    echo -n "${missing[*]}"
]])
if(HALFWISE_GUI)
    set(has_window 1)
endif()
execute_process(COMMAND bash -c "${script}" ${PROJECT_SOURCE_DIR}/installer/setup.sh ${has_window} OUTPUT_VARIABLE missing)
if(missing)
    message(WARNING "Halfwise needs these packages, unless they come from elsewhere:\n  sudo apt install ${missing}\n"
        "HALFWISE_GUI=OFF in the environment leaves out the window, Qt and Graphviz.")
endif()
