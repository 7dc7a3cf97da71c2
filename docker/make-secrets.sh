#!/bin/sh
# Makes each of a farm's secrets on its first start, and keeps them after that.
set -eu
cd /secrets
umask 077
for name in postgres redis; do
    if [ ! -s "$name" ]; then
        python3 -c 'import secrets; print(secrets.token_hex(32))' >"$name.new"
        mv "$name.new" "$name"
    fi
done

# Redis reads this as a user of its own. It keeps nothing: the database is the truth.
cat >redis.conf <<END
requirepass $(cat redis)
save ""
appendonly no
maxmemory-policy noeviction
END
chmod 644 redis.conf
