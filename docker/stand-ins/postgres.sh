#!/bin/sh
# As much of the official image's entry point as compose.yaml uses.
set -eu
as_postgres="setpriv --reuid=postgres --regid=postgres --init-groups"
install -d -o postgres -g postgres -m 700 "$PGDATA"
if [ ! -s "$PGDATA/PG_VERSION" ]; then
    install -o postgres -m 600 "$POSTGRES_PASSWORD_FILE" /tmp/password
    $as_postgres initdb -U "$POSTGRES_USER" --pwfile=/tmp/password -A scram-sha-256 \
        $POSTGRES_INITDB_ARGS
    rm /tmp/password
    echo "CREATE DATABASE \"$POSTGRES_USER\"" | $as_postgres postgres --single postgres
    echo "host all all all scram-sha-256" >>"$PGDATA/pg_hba.conf"
    echo "listen_addresses = '*'" >>"$PGDATA/postgresql.conf"
fi
exec $as_postgres "$@"
