# shellcheck shell=bash
# Sourced by scripts that need servers: gives them a private set, which is wiped when they exit.

# shellcheck source=scripts/env.sh
source "$(dirname "${BASH_SOURCE[0]}")/env.sh"

STRIDE_LOCAL_DIR=$(mktemp -d "${TMPDIR:-/tmp}/stride-test.XXXXXX")
export STRIDE_LOCAL_DIR STRIDE_LOCAL_PORT=${STRIDE_LOCAL_PORT:-19700}

clean_up() {
    trap '' HUP INT TERM
    wait
    deploy/local/services wipe
}
trap clean_up EXIT
# Trapped, a signal takes effect once the command under way has ended, so none starts a server after the wipe.
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM
