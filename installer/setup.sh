# shellcheck shell=bash disable=SC2034 # the files that it sources read its variables
# Sourced by ./run, tests/run, .ci/run and the scripts beside it. Each function does only what is missing, and speaks on
# standard error. The entry point is set_up, in build.sh.

scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=${scripts%/*}
cache=${XDG_CACHE_HOME:-$HOME/.cache}/halfwise
# shellcheck source=installer/reporting.sh
source "$scripts/reporting.sh"
# shellcheck source=installer/debian-packages.sh
source "$scripts/debian-packages.sh"
# shellcheck source=installer/choose-pytorch.sh
source "$scripts/choose-pytorch.sh"
# shellcheck source=installer/python-packages.sh
source "$scripts/python-packages.sh"
# shellcheck source=installer/choose-python.sh
source "$scripts/choose-python.sh"
# shellcheck source=installer/build.sh
source "$scripts/build.sh"

engine_packages=(python3 python3-venv ca-certificates)
library_packages=(
    libhdf5-dev liblzf-dev nlohmann-json3-dev libzip-dev zlib1g-dev libcli11-dev libfmt-dev libhwy-dev
    libprotozero-dev libpcre2-dev
)
debian_packages=(g++ cmake ninja-build ccache pkgconf "${library_packages[@]}")
window_packages=(qt6-base-dev qt6-qpa-plugins libqcustomplot-dev libgraphviz-dev libgl-dev fonts-dejavu-core)
