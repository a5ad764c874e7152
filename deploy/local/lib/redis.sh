# shellcheck shell=bash disable=SC2154 # daemon.sh sets $home and $port.
# A plain Redis, and a group of three with TLS: a primary, its replica and a sentinel.

# Sentinel records a failover in the group's files, so one that exists is left as it is.
# run_redis SETTINGS [FLAG...]
run_redis() {
    [[ -e redis.conf ]] || printf 'bind 127.0.0.1\ndir %s\n%s\n' "$home" "$1" >redis.conf
    hand_over "$home"
    detach "${DROP_ROOT[@]}" redis-server "$home/redis.conf" "${@:2}"
}

# redis_tls PORT ARGUMENT...
redis_tls() {
    timeout 5 redis-cli --tls --cacert "$CA" -h 127.0.0.1 -p "$@"
}

redis_secure() {
    REDISCLI_AUTH=$PASSWORD redis_tls "$@"
}

redis_tls_settings() {
    cat <<END
port 0
tls-port $port
tls-cert-file $home/server.pem
tls-key-file $home/server.key
tls-ca-cert-file $CA
tls-auth-clients no
tls-replication yes
END
}

redis_secure_settings() {
    cat <<END
$(redis_tls_settings)
save ""
requirepass $PASSWORD
masterauth $PASSWORD
repl-diskless-sync-delay 0
repl-diskless-load swapdb
END
}

launch_redis() {
    run_redis "port $port" --save ""
}

probe_redis() {
    [[ $(timeout 5 redis-cli -h 127.0.0.1 -p "$port" ping) == PONG ]]
}

launch_redis_secure() {
    run_redis "$(redis_secure_settings)"
}

probe_redis_secure() {
    [[ $(redis_secure "$port" ping) == PONG ]]
}

launch_redis_replica() {
    run_redis "$(redis_secure_settings && echo "replicaof 127.0.0.1 $(port_of redis-secure)")"
}

probe_redis_replica() {
    probe_redis_secure
}

redis_sentinel_settings() {
    cat <<END
$(redis_tls_settings)
sentinel monitor stride 127.0.0.1 $(port_of redis-secure) 1
sentinel known-replica stride 127.0.0.1 $(port_of redis-replica)
sentinel auth-pass stride $PASSWORD
sentinel down-after-milliseconds stride 1500
sentinel failover-timeout stride 3000
END
}

launch_redis_sentinel() {
    run_redis "$(redis_sentinel_settings)" --sentinel
}

probe_redis_sentinel() {
    [[ $(redis_tls "$port" sentinel get-master-addr-by-name stride) == 127.0.0.1* ]]
}

redis_replica_is_linked() {
    [[ $(redis_secure "$(port_of redis-replica)" info replication) == *master_link_status:up* ]]
}

redis_sentinel_sees_replica() {
    [[ $(redis_tls "$(port_of redis-sentinel)" sentinel replicas stride) == *$'master-link-status\nok'* ]]
}

# start_redis_group NAME...: if none of the three runs, they begin in their first roles.
start_redis_group() {
    if is_running redis-secure || is_running redis-replica || is_running redis-sentinel; then
        in_parallel start_daemon "$@"
        return
    fi
    rm -f "$DIR"/redis-{secure,replica,sentinel}/redis.conf
    start_daemon redis-secure
    if [[ $* == *redis-replica* ]]; then
        start_daemon redis-replica
        await redis-replica redis_replica_is_linked
    fi
    if [[ $* == *redis-sentinel* ]]; then
        start_daemon redis-sentinel
        if is_running redis-replica; then await redis-sentinel redis_sentinel_sees_replica; fi
    fi
}
