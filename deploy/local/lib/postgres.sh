# shellcheck shell=bash disable=SC2154 # daemon.sh sets $home and $port.
# PostgreSQL, its streaming replica, and PgBouncer.

# Debian keeps the server's programs off the PATH, in a directory for each version.
postgres_bin() {
    local initdb
    initdb=$(printf '%s\n' /usr/lib/postgresql/*/bin/initdb | sort -V | tail -n 1)
    [[ -x $initdb ]] || initdb=$(command -v initdb) || true
    echo "${initdb%/*}"
}

# postgres_query PORT SQL
postgres_query() {
    "$(postgres_bin)/psql" --no-psqlrc --quiet --tuples-only --no-align --command "$2" \
        "host=127.0.0.1 port=$1 user=stride password=$PASSWORD dbname=stride connect_timeout=5"
}

create_postgres() {
    echo "$PASSWORD" >password
    hand_over "$home"
    quietly unprivileged "$(postgres_bin)/initdb" --pgdata "$home/data" --no-sync \
        --username stride --pwfile password --auth scram-sha-256 --encoding UTF8 --locale C.UTF-8
    echo "include '../server.conf'" >>data/postgresql.conf
    configure_postgres
    quietly unprivileged "$(postgres_bin)/postgres" --single -D "$home/data" postgres <<<"CREATE DATABASE stride"
}

configure_postgres() {
    cat >server.conf <<END
listen_addresses = '127.0.0.1'
port = $port
unix_socket_directories = ''
max_connections = 500
shared_buffers = 1GB
max_wal_size = 8GB
wal_level = replica
max_slot_wal_keep_size = 8GB
hot_standby = on
wal_retrieve_retry_interval = 500ms
timezone = 'UTC'
ssl = on
ssl_cert_file = '$home/server.pem'
ssl_key_file = '$home/server.key'
END
    hand_over "$home"
}

run_postgres() {
    configure_postgres
    detach "${DROP_ROOT[@]}" "$(postgres_bin)/postgres" -D "$home/data"
}

launch_postgres() {
    once create_postgres
    run_postgres
}

probe_postgres() {
    postgres_query "$port" "SELECT 1"
}

copy_postgres() {
    local primary
    primary=$(port_of postgres)
    quietly postgres_query "$primary" \
        "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = 'replica'"
    quietly "$(postgres_bin)/pg_basebackup" --pgdata "$home/data" --no-sync --checkpoint fast \
        --create-slot --slot replica --write-recovery-conf \
        --dbname "host=127.0.0.1 port=$primary user=stride password=$PASSWORD"
}

launch_postgres_replica() {
    # A replica that was stopped for so long that its WAL has gone is copied anew.
    local kept="SELECT count(*) FROM pg_replication_slots WHERE slot_name = 'replica' AND wal_status <> 'lost'"
    [[ $(postgres_query "$(port_of postgres)" "$kept") != 0 ]] || rm -f initialised
    once copy_postgres
    run_postgres
}

probe_postgres_replica() {
    [[ $(postgres_query "$port" "SELECT status FROM pg_stat_wal_receiver") == streaming ]]
}

launch_pgbouncer() {
    echo "\"stride\" \"$PASSWORD\"" >users.txt
    cat >pgbouncer.ini <<END
[databases]
* = host=127.0.0.1 port=$(port_of postgres)

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $port
unix_socket_dir =
auth_type = scram-sha-256
auth_file = $home/users.txt
admin_users = stride
pool_mode = transaction
default_pool_size = 30
max_client_conn = 1000
server_login_retry = 1
log_connections = 0
log_disconnections = 0
client_tls_sslmode = allow
client_tls_cert_file = $home/server.pem
client_tls_key_file = $home/server.key
END
    hand_over "$home"
    # A thousand clients and their servers need more descriptors than the usual 1024.
    ulimit -Sn "$(ulimit -Hn)"
    detach "${DROP_ROOT[@]}" pgbouncer pgbouncer.ini
}

probe_pgbouncer() {
    probe_postgres
}
