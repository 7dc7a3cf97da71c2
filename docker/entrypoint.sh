#!/bin/sh
# Turns the generated secrets into settings, unless those are given, and becomes the command.
set -eu
if [ -f /secrets/postgres ]; then
    export CUKILN_DATABASE_URL="${CUKILN_DATABASE_URL:-postgresql://cukiln:$(cat /secrets/postgres)@postgres/cukiln}"
    export CUKILN_BROKER_URL="${CUKILN_BROKER_URL:-redis://:$(cat /secrets/redis)@redis/0}"
fi
exec "$@"
