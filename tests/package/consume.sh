#!/usr/bin/env bash
# Builds and runs a consumer of hearth outside the checkout.
# usage: consume.sh installed|debian|fetched SOURCE_DIR BUILD_DIR, with CXX set
set -euo pipefail

way=$1 source=$2 build=$3
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$source/tests/package/consumer" "$work/consumer"

replaced_in() { nm --defined-only "$1" | grep -cE ' (poll|read|nanosleep|pthread_mutex_lock)$' || true; }

build_and_run() {
  cmake -S "$work/consumer" -B "$work/build" -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 "$@"
  cmake --build "$work/build" --parallel "$(nproc)"
  [[ $("$work/build/consumer") == 42 ]]
  "$work/build/hooked"
  [[ $(replaced_in "$work/build/hooked") != 0 || -n $(ldd "$work/build/hooked" | grep hearth_hooks) ]]
  [[ $(replaced_in "$work/build/consumer") == 0 && -z $(ldd "$work/build/consumer" | grep hearth_hooks) ]]
}

if [[ $way == installed ]]; then
  cmake --install "$build" --prefix "$work/first-place"
  mv "$work/first-place" "$work/prefix"  # the package must not remember where it was
  build_and_run -DCMAKE_PREFIX_PATH="$work/prefix"
  cmake --build "$work/build" --target interop
  "$work/build/interop"
  python3 -B "$source/tests/programs/test_tutorial.py" "$work/prefix"

  pc_dir=$(dirname "$(find "$work/prefix" -name hearth.pc)")
  read -ra flags < <(PKG_CONFIG_PATH="$pc_dir:${PKG_CONFIG_PATH:-}" pkg-config --cflags --libs hearth)
  "$CXX" -std=c++20 "$work/consumer/main.cpp" "${flags[@]}" -o "$work/by-pkg-config"
  [[ $(LD_LIBRARY_PATH="$pc_dir/..:${LD_LIBRARY_PATH:-}" "$work/by-pkg-config") == 42 ]]

  read -ra flags < <(PKG_CONFIG_PATH="$pc_dir:${PKG_CONFIG_PATH:-}" pkg-config --cflags --libs hearth-hooks)
  "$CXX" -std=c++20 "$work/consumer/hooked.cpp" "${flags[@]}" -o "$work/by-pkg-config"
  LD_LIBRARY_PATH="$pc_dir/..:${LD_LIBRARY_PATH:-}" "$work/by-pkg-config"

  if [[ -e $build/bin/hearth-bench ]]; then  # its advice leads to files that were installed
    [[ -f $("$work/prefix/bin/hearth-bench" --help | sed -n 's/^The manual: //p') ]]
    advice=$("$work/prefix/bin/hearth-bench" yield --peer go --rounds 1 --duration 1ms)
    [[ $advice =~ cd\ \'($work/prefix/[^\']*) && -f ${BASH_REMATCH[1]}/go.mod ]]
  fi
elif [[ $way == debian ]]; then
  cpack --config "$build/CPackConfig.cmake" -B "$work/packages"
  [[ $(dpkg-deb --field "$work"/packages/*.deb Depends) == *libhwloc-dev* ]]
  dpkg-deb --extract "$work"/packages/*.deb "$work/root"
  build_and_run -DCMAKE_PREFIX_PATH="$work/root/usr"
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
