#!/usr/bin/env bash
# Runs MariaDB's test runner, with every server that it starts under $LAUNCHER. It fills the
# current directory, which should be empty, with links to the packages that are unpacked in USR.
# usage: mariadb_test_run.sh USR ARGUMENTS...
set -euo pipefail

usr=$(realpath "$1")
mkdir sbin mysql-test
ln -s "$usr"/{bin,lib,share} .
ln -s "$usr"/share/mysql/mysql-test/lib mysql-test
printf '#!/usr/bin/env bash\nexec %s %q "$@"\n' "${LAUNCHER:-}" "$usr/sbin/mariadbd" >sbin/mariadbd
chmod +x sbin/mariadbd

export MTR_BINDIR=$PWD
cd "$usr/share/mysql/mysql-test"
exec perl mariadb-test-run.pl --mem "${@:2}" 2>&1
