#!/bin/sh
# bin/halfwise-engine and bin/halfwise-python of an installation, and in a folder that installer/server has made also
# bin/halfwise. It finds the folder from its own place, and PyTorch from this machine's Pythons. See docs/gpu.md.

self=$(readlink -f "$0")
name=${self##*/}
folder=${self%/bin/*}
{ read -r release && read -r flavour && read -r builders_python; } <"$folder/share/halfwise/built-for.txt" || exit 3

is_for_server() { [ -f "$folder/bin/halfwise-loader" ]; }

# Runs the real program, on a server with the C library in lib/. $1 is a folder of libraries that come before all others.
launch() {
    if ! is_for_server; then
        export HALFWISE_USERS_LIBRARIES="${LD_LIBRARY_PATH:-}" LD_LIBRARY_PATH="$1${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        shift
        exec "$folder/bin/$name.bin" "$@"
    fi
    libraries=${1:+$1:}$folder/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    shift
    exec "$folder/bin/halfwise-loader" --library-path "$libraries" "$folder/libexec/$name" "$@"
}

# Sets $python and $torch if the Python $1 has the PyTorch that the engine was built for, and adds to $tried if not.
try_python() {
    case "; $tried" in *"; $1 has "*) return 1 ;; esac
    python=$1
    case $python in \~/*) python=$HOME/${python#??} ;; esac
    [ ! -d "$python" ] || python=$python/bin/python
    find_torch='import sys; sys.path = [p for p in sys.path if p]; import importlib.util as u
print(u.find_spec("torch").submodule_search_locations[0])'
    if ! command -v "$python" >/dev/null; then
        problem='does not exist'
    elif [ -e "${python%/bin/*}/halfwise-unfinished" ]; then
        problem='has an unfinished installation'
    elif ! torch=$("$python" -c "$find_torch" 2>/dev/null </dev/null); then
        problem='has no PyTorch'
    else
        found=$(sed -n "s/^__version__ = ['\"]\([^'\"+]*\).*/\1/p" "$torch/version.py")
        if [ "$found" != "$release" ]; then
            problem="has PyTorch $found"
        elif [ "$flavour" = cuda ] && [ ! -f "$torch/lib/libtorch_cuda.so" ]; then
            problem="has PyTorch $found without CUDA"
        else
            return 0
        fi
    fi
    tried="${tried:+$tried; }$1 $problem"
    return 1
}

find_python() {
    chosen=${HALFWISE_PYTHON:-} tried=''
    [ -n "$chosen" ] || [ ! -f "$folder/python.txt" ] || read -r chosen <"$folder/python.txt"
    if [ -n "$chosen" ]; then
        try_python "$chosen" && return
    else
        cache=${XDG_CACHE_HOME:-${HOME:-}/.cache}/halfwise
        # The set-up's last choice comes first, and then its other environments.
        set -- "$(sed -n 2p "$cache/pytorch.txt" 2>/dev/null)" "$cache/venv/bin/python" "$cache/venv-$release"*/bin/python
        is_for_server && set --
        for candidate in "${HALFWISE_PIP_PYTHON:-}" "$@" python3 python "$builders_python"; do
            command -v "$candidate" >/dev/null && try_python "$candidate" && return
        done
    fi
    if ! is_for_server; then
        echo "Running a model needs PyTorch $release, and ${tried:-there is no Python on the PATH}." \
            "Run 'halfwise doctor --install' to set it up, or set HALFWISE_PYTHON to a Python that has it." >&2
        exit 3
    fi
    echo "$name: This folder was built for PyTorch $release, and ${tried:-there is no Python on the PATH}." >&2
    echo "Write the path of a Python that has that release into $folder/python.txt, or set HALFWISE_PYTHON to it." \
        "For another release, build the folder again with: installer/server --torch VERSION FOLDER" >&2
    exit 3
}

case $name in
    halfwise)
        launch '' "$@"
        ;;
    halfwise-engine)
        find_python
        if [ "$flavour" = cpu ] && [ -f "$torch/lib/libtorch_cuda.so" ]; then
            echo "$name: This folder was built against a PyTorch without CUDA, so it uses no GPU." >&2
        fi
        launch "$torch/lib" "$@"
        ;;
    halfwise-python)
        if [ "${1:-}" = --python ]; then # a user's own environment, which gets the package in the same way
            python=$2
            shift 2
        else
            find_python
        fi
        # A Python that the engine starts may have another PyTorch than the engine's.
        [ -z "${HALFWISE_USERS_LIBRARIES+set}" ] || LD_LIBRARY_PATH=$HALFWISE_USERS_LIBRARIES
        export HALFWISE_EXECUTABLE="$folder/bin/halfwise"
        PYTHONPATH=$folder/share/halfwise/python${PYTHONPATH:+:$PYTHONPATH} exec "$python" "$@"
        ;;
    *)
        echo "$name: Keep this script's name, and make a link to it for another." >&2
        exit 2
        ;;
esac
