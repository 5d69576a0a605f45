#!/usr/bin/env bash
# Starts a throw-away Redis and PostgreSQL and two instances, all on loopback,
# until Ctrl-C. On Debian: apt-get install redis-server postgresql
# It uses four ports, from FIRST_PORT (8081) up.
set -euo pipefail
cd "$(dirname "$0")"
first=${FIRST_PORT:-8081}
second=$((first + 1)) redis_port=$((first + 2)) postgres_port=$((first + 3))
PATH=$(printf '%s:' /usr/lib/postgresql/*/bin)$PATH
for program in redis-server initdb pg_ctl; do
	command -v $program >/dev/null || { echo "$program is missing (Debian packages: redis-server, postgresql)" >&2; exit 1; }
done

dir=$(mktemp -d)
# PostgreSQL refuses to run as root.
as_owner() { (cd "$dir" && if [ "$(id -u)" = 0 ]; then runuser -u postgres -- "$@"; else "$@"; fi); }
[ "$(id -u)" != 0 ] || chown postgres "$dir"
instances=() redis=
stop() {
	[ ${#instances[@]} = 0 ] || { kill "${instances[@]}"; wait "${instances[@]}"; }
	[ -z "$redis" ] || kill "$redis"
	as_owner pg_ctl -D "$dir/data" -m fast stop >/dev/null
	rm -rf "$dir"
}
trap 'set +e; stop 2>/dev/null' EXIT

go build -o "$dir/fleet" .
redis-server --bind 127.0.0.1 --port $redis_port --save '' --dir "$dir" >/dev/null &
redis=$!
as_owner initdb -D "$dir/data" -U fleet -A trust --no-sync >/dev/null
as_owner pg_ctl -D "$dir/data" -l "$dir/log" -o "-h 127.0.0.1 -p $postgres_port -k $dir" start >/dev/null

export DATABASE_URL=postgres://fleet@127.0.0.1:$postgres_port/postgres
JWT_SECRET=$(head -c 32 /dev/urandom | base64)
export JWT_SECRET
for port in "$first" $second; do
	"$dir/fleet" -addr "127.0.0.1:$port" -redis 127.0.0.1:$redis_port &
	instances+=($!)
done

cat <<TEXT
The two instances share one allowance of 5, so the sixth request is refused:
for i in 1 2 3; do for port in $first $second; do curl -s -w ' %{http_code}\n' http://127.0.0.1:\$port/; done; done

TEXT
wait "${instances[@]}"
