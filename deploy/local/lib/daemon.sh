# shellcheck shell=bash
# Starts, finds and stops daemons.
#
# A service supplies two functions, which see $name, $port and $home, its own directory:
# launch_<name> prepares the files and ends in `detach`; probe_<name> succeeds once it answers.

UNPRIVILEGED_USER=nobody
START_SECONDS=180
STOP_SECONDS=30

# A prefix for a command that must not run as root.
DROP_ROOT=()
if ((EUID == 0)); then
    DROP_ROOT=(setpriv --reuid "$UNPRIVILEGED_USER" --regid "$(id -g "$UNPRIVILEGED_USER")" --clear-groups)
fi

unprivileged() {
    "${DROP_ROOT[@]}" "$@"
}

# Gives a directory to the user that `unprivileged` runs as.
hand_over() {
    ((EUID != 0)) || chown -R "$UNPRIVILEGED_USER:" "$1"
}

# Prints when a live process began, which tells it from a later one with the same pid.
birth_of() {
    local stat fields
    { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 1
    read -ra fields <<<"${stat##*) }"
    # A zombie keeps its sockets until its last thread has gone.
    [[ ${fields[0]} != Z || ${fields[17]} -gt 1 ]] || return 1
    echo "${fields[19]}"
}

pid_of() {
    local pid birth
    { read -r pid birth <"$DIR/run/$1.pid"; } 2>/dev/null || return 1
    [[ -n $birth && $(birth_of "$pid") == "$birth" ]] && echo "$pid"
}

is_running() {
    pid_of "$1" >/dev/null
}

is_listening() {
    (: <>"/dev/tcp/127.0.0.1/$1") 2>/dev/null
}

# Runs a command as the service's daemon: in its own session, with none of the caller's descriptors.
detach() {
    (
        for fd in "/proc/$BASHPID/fd/"*; do
            fd=${fd##*/}
            ((fd <= 2)) || exec {fd}>&-
        done
        exec setsid "$@"
    ) </dev/null >>"$DIR/log/$name.log" 2>&1 &
    local pid=$!
    disown "$pid"
    echo "$pid $(birth_of "$pid")" >"$DIR/run/$name.pid"
}

# once COMMAND...: has the command make $home/data, unless it has done so to the end before.
once() {
    [[ ! -e $home/initialised ]] || return 0
    rm -rf "$home/data"
    "$@"
    touch "$home/initialised"
}

die_with_log() {
    tail -n 30 "$DIR/log/$1.log" >&2
    die "$1 $2; its log is $DIR/log/$1.log"
}

# await NAME COMMAND...: repeats the command until it succeeds, for as long as the daemon lives.
await() {
    local deadline=$((SECONDS + START_SECONDS))
    until "${@:2}" &>/dev/null; do
        is_running "$1" || die_with_log "$1" "exited"
        ((SECONDS < deadline)) || die_with_log "$1" "did not answer in $START_SECONDS s"
        sleep 0.1
    done
}

start_daemon() {
    locked "$DIR/run/$1.lock" launch_and_await "$1"
}

launch_and_await() {
    local name=$1 home=$DIR/$1 port launched=false
    port=$(port_of "$name")
    if ! is_running "$name"; then
        if is_listening "$port"; then
            die "port $port, for $name, is in use; set STRIDE_LOCAL_PORT"
        fi
        mkdir -p "$home"
        chmod 700 "$home"
        cd "$home" || exit
        install -m 600 "$DIR/tls/server.pem" "$DIR/tls/server.key" "$home"
        "launch_${name//-/_}"
        launched=true
    fi
    await "$name" is_listening "$port"
    await "$name" "probe_${name//-/_}"
    if $launched; then say "$name is up on 127.0.0.1:$port"; fi
}

stop_daemon() {
    case $1 in
        postgres*) end_daemon "$1" INT QUIT KILL ;;
        *) end_daemon "$1" TERM KILL ;;
    esac
}

kill_daemon() {
    case $1 in
        # Immediate mode, which unlike SIGKILL takes the backends and shared memory with it.
        postgres*) end_daemon "$1" QUIT KILL ;;
        *) end_daemon "$1" KILL ;;
    esac
}

# end_daemon NAME SIGNAL...: tries each signal in turn until the daemon has gone.
end_daemon() {
    [[ -d $DIR/run ]] || return 0
    locked "$DIR/run/$1.lock" signal_until_gone "$@"
}

signal_until_gone() {
    local signal pid deadline
    for signal in "${@:2}"; do
        pid=$(pid_of "$1") || break
        # A frozen daemon has to be woken to act on the signal.
        { kill -s "$signal" "$pid" && kill -s CONT "$pid"; } 2>/dev/null || true
        deadline=$((SECONDS + STOP_SECONDS))
        while is_running "$1" && ((SECONDS < deadline)); do sleep 0.02; done
    done
    if is_running "$1"; then die "$1 (pid $pid) will not end"; fi
    rm -f "$DIR/run/$1.pid"
}
