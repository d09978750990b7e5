#!/usr/bin/env bash
# Builds and runs a consumer of hearth outside the checkout.
# usage: consume.sh installed|debian|fetched SOURCE_DIR BUILD_DIR, with CXX set
set -euo pipefail

way=$1 source=$2 build=$3
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$source/tests/package/consumer" "$work/consumer"

zydis=$([[ $(uname -m) == x86_64 ]] && echo " zydis" || true)

# What threaded.cpp finds in its own process. `set -e` would not see a failure inside [[ ]].
is_plain() { local found && found=$("$@") && [[ $found == unpatched ]]; }
is_patched() { local found && found=$("$@") && [[ $found == "patched$zydis" ]]; }

configure() {
  cmake -S "$work/consumer" -B "$work/build" -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 \
    -DCMAKE_EXE_LINKER_FLAGS=-Wl,--as-needed "$@"
}

# The first part is as on a machine that has no Zydis.
build_and_run() {
  configure "$@" -DHEARTH_ZYDIS_LIBRARY=OFF
  cmake --build "$work/build" --parallel "$(nproc)" --target all with_hearth
  [[ $("$work/build/consumer") == 42 ]]
  is_plain "$work/build/with_hearth"

  configure -UHEARTH_ZYDIS_LIBRARY
  cmake --build "$work/build" --parallel "$(nproc)" --target hooked launched with_threads
  "$work/build/hooked"
  is_plain "$work/build/with_hearth"
  is_patched cat "$work/build/launched.txt"
  is_patched "$work/build/with_threads"
}

# Only one copy of hearth may patch a process, and report on it.
# usage: check_launcher HEARTH_RUN PROGRAM_WITH_THREADS
check_launcher() {
  "$CXX" -std=c++20 -pthread "$work/consumer/threaded.cpp" -o "$work/unlinked"
  is_plain "$work/unlinked"
  is_patched "$1" "$work/unlinked"
  is_patched "$1" "$work/build/with_hearth"
  "$1" "$work/build/hooked"
  is_patched "$1" --stats "$2" 2>"$work/report"
  [[ $(grep -c ^hearth: "$work/report") == 1 && $(<"$work/report") == *" of 2 threads"* ]]
}

# usage: link_by_pkg_config MODULE SOURCE
link_by_pkg_config() {
  local flags
  read -ra flags < <(pkg-config --cflags --libs "$1")
  "$CXX" -std=c++20 -Wl,--as-needed "$work/consumer/$2" "${flags[@]}" -o "$work/by-pkg-config"
}

if [[ $way == installed ]]; then
  cmake --install "$build" --prefix "$work/first-place"
  mv "$work/first-place" "$work/prefix"  # the package must not remember where it was
  build_and_run -DCMAKE_PREFIX_PATH="$work/prefix"
  cmake --build "$work/build" --target interop
  "$work/build/interop"
  python3 -B "$source/tests/programs/test_tutorial.py" "$work/prefix"
  check_launcher "$work/prefix/bin/hearth-run" "$work/build/with_threads"

  pc_dir=$(dirname "$(find "$work/prefix" -name hearth.pc)")
  (
    export PKG_CONFIG_PATH="$pc_dir:${PKG_CONFIG_PATH:-}" LD_LIBRARY_PATH="$pc_dir/..${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
    [[ $(pkg-config --static --libs hearth) != *Zydis* ]]
    link_by_pkg_config hearth main.cpp
    [[ $("$work/by-pkg-config") == 42 ]]
    link_by_pkg_config hearth-hooks hooked.cpp
    "$work/by-pkg-config"
    link_by_pkg_config hearth-threads threaded.cpp
    is_patched "$work/by-pkg-config"
    is_patched "$(pkg-config --variable=hearth_run hearth-threads)" "$work/unlinked"
  )

  if [[ -e $build/bin/hearth-bench ]]; then  # its advice leads to files that were installed
    [[ -f $("$work/prefix/bin/hearth-bench" --help | sed -n 's/^The manual: //p') ]]
    advice=$("$work/prefix/bin/hearth-bench" serve --peer go --cpus shared --connections 1 --rounds 1 --duration 1ms)
    [[ $advice =~ cd\ \'($work/prefix/[^\']*) && -f ${BASH_REMATCH[1]}/go.mod ]]
  fi
elif [[ $way == debian ]]; then
  cpack --config "$build/CPackConfig.cmake" -B "$work/packages"
  depends=$(dpkg-deb --field "$work"/packages/*.deb Depends)
  [[ $depends == *libhwloc-dev* && (-z $zydis || $depends == *libzydis-dev*) ]]
  dpkg-deb --extract "$work"/packages/*.deb "$work/root"
  build_and_run -DCMAKE_PREFIX_PATH="$work/root/usr"
  check_launcher "$work/root/usr/bin/hearth-run" "$work/build/with_threads"
else
  # A repository of the files as they are now, whether or not they are committed.
  mkdir "$work/hearth"
  cp -r "$source"/{CMakeLists.txt,LICENSE,README.md,bench,cmake,docs,examples,include,runtime,tests,tools} "$work/hearth"
  git -C "$work/hearth" init --quiet --initial-branch=main
  git -C "$work/hearth" add .
  git -C "$work/hearth" -c user.name=test -c user.email=test@example.invalid \
    -c commit.gpgsign=false commit --quiet --no-verify --message=snapshot
  build_and_run -DHEARTH_GIT="file://$work/hearth"

  cmake -S "$work/hearth" -B "$work/untested" -DBUILD_TESTING=OFF -DHEARTH_BUILD_BENCH=OFF \
    -DCMAKE_DISABLE_FIND_PACKAGE_GTest=ON
  [[ ! -e $work/untested/tests ]]
fi
