# shellcheck shell=bash
# Installs programs, from Debian's packages or into a cache that all instances share.

CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/stride

say() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
    say "$@"
    exit 1
}

# have PROGRAM...: whether every one is on the PATH.
have() {
    local program
    for program; do
        command -v "$program" >/dev/null || return 1
    done
}

# locked FILE COMMAND...: runs the command in a subshell that holds the file's lock.
locked() (
    exec {lock}>>"$1"
    flock "$lock"
    "${@:2}"
)

# in_parallel COMMAND ARGUMENT...: runs the command once for each argument, and fails if any run does.
in_parallel() {
    local argument pid pids=() result=0
    for argument in "${@:2}"; do
        "$1" "$argument" &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do
        wait "$pid" || result=1
    done
    return "$result"
}

# quietly COMMAND...: shows the end of the command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) && return
    tail -n 30 <<<"$output" >&2
    die "failed: $*"
}

apt_install() {
    (($#)) || return 0
    local packages sudo=()
    mapfile -t packages < <(printf '%s\n' "$@" | sort -u)
    ((EUID == 0)) || sudo=(sudo)
    if ! have apt-get "${sudo[@]}" || ! "${sudo[@]}" true; then
        die "install these Debian packages, or their equivalents, and try again: ${packages[*]}"
    fi
    say "installing ${packages[*]}"
    mkdir -p "$CACHE"
    local apt=("${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=600)
    locked "$CACHE/apt.lock" quietly "${apt[@]}" update
    locked "$CACHE/apt.lock" quietly "${apt[@]}" install -y --no-install-recommends "${packages[@]}"
}

is_cached() {
    [[ -e $1/.complete ]]
}

# cached DIRECTORY COMMAND...: has the command make the directory, unless it did so before.
cached() {
    if is_cached "$1"; then return; fi
    mkdir -p "$CACHE"
    locked "$1.lock" fill_cache "$@"
}

fill_cache() {
    if is_cached "$1"; then return; fi
    say "downloading ${1##*/} into $CACHE"
    rm -rf "$1"
    "${@:2}"
    touch "$1/.complete"
}

# conda_create DIRECTORY PACKAGE...
conda_create() {
    local conda
    for conda in micromamba mamba conda; do
        have "$conda" || continue
        locked "$CACHE/conda.lock" quietly \
            "$conda" create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}"
        return
    done
    die "install micromamba, mamba or conda, and try again; these come from conda-forge: ${*:2}"
}
