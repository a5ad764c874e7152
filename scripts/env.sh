# shellcheck shell=bash
# Sourced by the project's scripts: moves to the checkout's root and finds what scripts/setup installed.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
source deploy/local/lib/install.sh

export PATH=$CACHE/bin:$PATH
# Linking the system's OpenSSL saves minutes over building the vendored one.
export OPENSSL_NO_VENDOR=1

# Installs in the background, to overlap with a build; `wait "$SETUP_PID"` has the result.
# A caller that exits early should wait too, as an interrupted install leaves packages half configured.
setup_in_background() {
    scripts/setup "$@" &
    # shellcheck disable=SC2034
    SETUP_PID=$!
}
