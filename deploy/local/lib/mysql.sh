# shellcheck shell=bash disable=SC2154 # daemon.sh sets $home and $port.
# MariaDB, MySQL, and MySQL's replica.

MYSQL_PREFIX=$CACHE/mysql-9

download_mysql() {
    cached "$MYSQL_PREFIX" conda_create "$MYSQL_PREFIX" mysql-server=9 mysql-client=9
}

# query_with CLIENT PORT SQL
query_with() {
    MYSQL_PWD=$PASSWORD "$1" --no-defaults --protocol=tcp --host=127.0.0.1 --port="$2" --user=stride \
        --connect-timeout=5 --batch --skip-column-names --execute="$3" stride
}

mysql_query() {
    query_with "$MYSQL_PREFIX/bin/mysql" "$@"
}

account_sql() {
    cat <<END
CREATE DATABASE IF NOT EXISTS stride;
CREATE USER IF NOT EXISTS stride@'%' IDENTIFIED BY '$PASSWORD';
GRANT ALL PRIVILEGES ON *.* TO stride@'%' WITH GRANT OPTION;
END
}

# The settings that MariaDB and MySQL share. The socket's path is relative, as its length is limited.
shared_settings() {
    cat <<END
[mysqld]
datadir = $home/data
tmpdir = $home
socket = server.sock
pid_file = server.pid
bind_address = 127.0.0.1
port = $port
skip_name_resolve
character_set_server = utf8mb4
max_connections = 500
innodb_buffer_pool_size = 1G
ssl_ca = $CA
ssl_cert = $home/server.pem
ssl_key = $home/server.key
END
}

launch_mariadb() {
    account_sql >init.sql
    cat >my.cnf <<END
$(shared_settings)
innodb_log_file_size = 2G
END
    hand_over "$home"
    once quietly unprivileged mariadb-install-db --defaults-file="$home/my.cnf" --skip-test-db --skip-name-resolve
    local galera=()
    [[ -z ${STRIDE_LOCAL_GALERA:-} ]] || galera=(--wsrep-on --wsrep-provider=/usr/lib/galera/libgalera_smm.so
        --wsrep-cluster-address=gcomm:// --wsrep-node-address=127.0.0.1 --binlog-format=ROW
        --wsrep-provider-options="gmcast.listen_addr=tcp://127.0.0.1:$((BASE_PORT + 13));gcache.size=16M")
    detach "${DROP_ROOT[@]}" mariadbd --defaults-file="$home/my.cnf" --init-file="$home/init.sql" "${galera[@]}"
}

probe_mariadb() {
    query_with mariadb "$port" "SELECT 1"
}

# MySQL stays with the calling user, since no other may be able to read the cache.
mysql_settings() {
    cat <<END
$(shared_settings)
user = $(id -un)
mysqlx = OFF
secure_file_priv = NULL
innodb_redo_log_capacity = 2G
server_id = $port
gtid_mode = ON
enforce_gtid_consistency = ON
END
}

run_mysql() {
    # After a crash this may name a pid that another process now has.
    rm -f data/server.sock.lock
    detach "$MYSQL_PREFIX/bin/mysqld" --defaults-file="$home/my.cnf" "$@"
}

launch_mysql() {
    account_sql >init.sql
    cat >my.cnf <<END
$(mysql_settings)
log_bin = binlog
binlog_expire_logs_seconds = 1800
max_binlog_size = 256M
plugin_load_add = mysql_clone.so
END
    once quietly "$MYSQL_PREFIX/bin/mysqld" --defaults-file="$home/my.cnf" \
        --initialize-insecure --init-file="$home/init.sql" --innodb-redo-log-capacity=64M
    run_mysql
}

probe_mysql() {
    mysql_query "$port" "SELECT 1"
}

launch_mysql_replica() {
    local primary
    primary=$(port_of mysql)
    # Once the primary has purged binary logs, a stopped replica may never catch up: copy it anew.
    [[ -z $(mysql_query "$primary" "SELECT @@gtid_purged") ]] || rm -f initialised
    once quietly mysql_query "$primary" "CLONE LOCAL DATA DIRECTORY '$home/data'"
    cat >init.sql <<END
CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = $primary, SOURCE_SSL = 1,
    SOURCE_USER = 'stride', SOURCE_PASSWORD = '$PASSWORD', SOURCE_AUTO_POSITION = 1,
    SOURCE_CONNECT_RETRY = 1, SOURCE_RETRY_COUNT = 86400, SOURCE_HEARTBEAT_PERIOD = 0.25;
START REPLICA;
END
    cat >my.cnf <<END
$(mysql_settings)
skip_log_bin
skip_replica_start
relay_log = relay
relay_log_recovery = ON
super_read_only = ON
report_host = 127.0.0.1
END
    run_mysql --init-file="$home/init.sql"
    await mysql-replica mysql_replica_is_connected
}

mysql_replica_is_connected() {
    [[ $(mysql_query "$port" "SELECT service_state FROM performance_schema.replication_connection_status") == ON ]]
}

# Replication is awaited only at launch, so that a user who has stopped it can still call `start`.
probe_mysql_replica() {
    probe_mysql
}
