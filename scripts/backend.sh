#!/usr/bin/env bash
# Becomes a throw-away server on 127.0.0.1, with its data in DIRECTORY, which the caller removes.
# usage: backend.sh postgres|memcached|redis PORT DIRECTORY
#
# PostgreSQL trusts the user `postgres`, whose database has the same name. Started by root, a server
# runs as nobody, who must be able to reach DIRECTORY: one made by `mktemp -d` will do.
#
# SIGINT ends a server, whatever its clients are doing, and so does the end of the thread that started
# it. The exit status is 3 if the server is not installed.
set -euo pipefail

fail() {
  echo "backend.sh: $1" >&2
  exit "${2:-2}"
}

(($# == 3)) || fail "usage: backend.sh postgres|memcached|redis PORT DIRECTORY"
kind=$1 port=$2 directory=$(realpath -m "$3")
tools=$(realpath -m "$(dirname "$0")/../build/tools")
trap 'exit 1' INT QUIT TERM  # once the command in progress has ended

as_user=(setpriv)
if ((EUID == 0)); then as_user+=(--reuid "$(id -u nobody)" --regid "$(id -g nobody)" --clear-groups); fi

enter_directory() {
  mkdir -p "$directory"
  if ((EUID == 0)); then chown nobody: "$directory"; fi
  cd "$directory"
  "${as_user[@]}" test -w "$directory" || fail "the server's user cannot reach $directory"
}

# usage: become SIGNAL_AT_PARENTS_END COMMAND...
become() {
  grep -q "^PPid:.$PPID\$" /proc/$$/status || fail "its parent has ended"
  exec "${as_user[@]}" --pdeathsig "$@"
}

# The newest of those unpacked, or else of those installed, or else the one on the PATH.
find_postgres() {
  local root found
  for root in "$tools" ""; do
    found=$(compgen -G "$root/usr/lib/postgresql/*/bin/postgres" | sort -V | tail -n 1) || true
    if [[ -n $found ]]; then echo "$found" && return; fi
  done
  command -v postgres
}

run_postgres() {
  local program bin version
  program=$(find_postgres) || fail "PostgreSQL is missing; ./dev test unpacks it" 3
  bin=$(dirname "$(realpath "$program")")
  enter_directory
  if [[ $bin == "$tools"/* ]] && ! "${as_user[@]}" test -x "$bin/postgres"; then
    version=$(basename "$(dirname "$bin")")
    (umask 022 && mkdir -p program)
    tar -C "$tools" -c --exclude=bitcode usr/{lib,share}/postgresql/"$version" |
      (umask 022 && tar -C program -x)
    bin=$directory/program/${bin#"$tools"/}
  fi
  if [[ ! -e data/PG_VERSION ]]; then
    "${as_user[@]}" "$bin/initdb" --pgdata=data --username=postgres --auth=trust --no-sync \
      --no-locale --encoding=UTF8 >/dev/null
  fi
  # Memory that is mapped from DIRECTORY does not outlive it. The compiler's library may be missing.
  become QUIT "$bin/postgres" -D data -p "$port" -c listen_addresses=127.0.0.1 \
    -c unix_socket_directories= -c max_connections=600 -c fsync=off -c jit=off \
    -c dynamic_shared_memory_type=mmap
}

# usage: run_program NAME ARGUMENTS...
run_program() {
  local program
  program=$(PATH=$PATH:$tools/usr/bin command -v "$1") || fail "$1 is missing; ./dev test unpacks it" 3
  program=$(realpath -s "$program")
  enter_directory
  if ! "${as_user[@]}" test -x "$program"; then
    install -m 755 "$program" "$1"
    program=$directory/$1
  fi
  become KILL "$program" "${@:2}"
}

case $kind in
  postgres) run_postgres ;;
  memcached) run_program memcached --listen=127.0.0.1 --port="$port" --udp-port=0 ;;
  redis) run_program redis-server --bind 127.0.0.1 --port "$port" --save "" --loglevel warning ;;
  *) fail "there is no server called $kind" ;;
esac
