# shellcheck shell=bash disable=SC2154 # setup.sh sets $cache
# Sourced by setup.sh. It installs Debian's packages.

# Sets $missing to those of the packages that are not installed.
find_missing_packages() {
    local installed package
    missing=()
    # Elsewhere the user provides the libraries, and CMake names any that is missing.
    command -v dpkg-query >/dev/null || return 0
    installed=$(dpkg-query --show --showformat='${db:Status-Abbrev}${Package}\n' "$@" 2>/dev/null || true)
    for package in "$@"; do
        [[ $'\n'$installed$'\n' == *$'\n'?"i $package"$'\n'* ]] || missing+=("$package")
    done
}

has_debian_packages() {
    local missing
    find_missing_packages "$@"
    ((${#missing[@]} == 0))
}

install_debian_packages() {
    ! has_debian_packages "$@" || return 0
    local missing as_root=() sizes lock log=$cache/apt.log
    take_lock "$cache/apt.lock"
    find_missing_packages "$@" # another set-up may have installed them meanwhile
    if ((${#missing[@]})); then
        local install=(apt-get install --no-install-recommends --yes -o DPkg::Lock::Timeout=300 "${missing[@]}")
        say "These Debian packages are missing: ${missing[*]}"
        if ((EUID != 0)); then
            command -v sudo >/dev/null || fail "Ask an administrator to run: apt-get install ${missing[*]}"
            say "apt needs root, so sudo may ask for your password. Nothing else runs as root."
            as_root=(sudo)
        fi
        "${as_root[@]}" apt-get update -qq >&2 </dev/null || say "The package lists could not be refreshed; trying the old ones."
        sizes=$(LC_ALL=C "${install[@]}" --print-uris |
            sed -n 's/^Need to get \(.*\) of archives.*/\1 to download,/p; s/^After this operation, \(.*\) of additional.*/\1 on disk/p' |
            paste -sd' ') || fail "apt cannot find ${missing[*]}. Halfwise is set up for Debian 12."
        say "Installing them with their dependencies: $sizes."
        report -1 "Installing Debian's packages"
        # An interrupted dpkg needs repair by hand, so only the download can be stopped.
        # shellcheck disable=SC2094 # the log is read after apt has ended
        if ! { "${as_root[@]}" "${install[@]}" --download-only &&
            "${as_root[@]}" env --ignore-signal=HUP,INT,TERM DEBIAN_FRONTEND=noninteractive setsid --wait "${install[@]}"; } \
            >"$log" 2>&1 </dev/null; then
            tail -n 5 "$log" >&2
            fail "apt could not install ${missing[*]}. Mend what it says in $log, and try again."
        fi
    fi
    exec {lock}>&-
}

# The tests start an sshd of their own. Installing its package would also start one for the whole machine, so it is only
# unpacked, except for root, whose sshd needs the account that the package makes.
provide_sshd() {
    local folder=$cache/sshd
    PATH=$PATH:/usr/sbin:$folder/usr/sbin
    install_debian_packages openssh-client libwrap0
    ! command -v sshd >/dev/null && command -v dpkg-deb >/dev/null || return 0
    if ((EUID == 0)); then
        install_debian_packages openssh-server
        return
    fi
    say "Unpacking openssh-server into $folder: about 2 MB."
    (mkdir -p "$folder" && cd "$folder" && apt-get download -qq openssh-server >&2 && dpkg-deb --extract ./*.deb . && rm ./*.deb) ||
        fail "openssh-server could not be fetched. Run 'apt-get update', and then this again."
}
