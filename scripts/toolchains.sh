# Builds and a short test run at each end of the range in docs/configuration.md. Sourced by ./dev.

conda_packages_for() {
  case $1 in
    oldest) echo gxx_linux-64=11.1 cmake=3.21 libhwloc=2.5 liburing=2.5 boost-cpp=1.74 gtest=1.11 gmock=1.11 ;;
    newest)
      # pkgconf 1.8 takes minutes to resolve the modules of this gRPC.
      echo gxx_linux-64=16 cmake=4.4 pkgconf=2.5 libhwloc=2.15 libxml2-devel liburing=2.14 libboost-devel=1.91 \
        gtest=1.18 libgrpc=1.83
      ;;
  esac
}

# usage: short_run NAME CMAKE_ARGUMENT...
short_run() {
  echo "--- $1 (at $SECONDS s)"
  local program programs=(interop_tests asio_tests) examples=OFF
  # The tests of gRPC take the example's generated code.
  if [[ $(conda_packages_for "$1") == *libgrpc* ]]; then programs+=(grpc_tests) examples=ON; fi
  configure "$@" -DCMAKE_BUILD_TYPE=None -DHEARTH_WERROR=ON -DHEARTH_BUILD_BENCH=OFF -DHEARTH_BUILD_EXAMPLES=$examples
  build "$1" --target hearth-run "${programs[@]}"
  [[ -z ${only_build:-} ]] || return 0
  for program in "${programs[@]}"; do timeout 300 "build/$1/bin/$program" --gtest_brief=1; done
}

# clang with libc++, for which GoogleTest has to be built anew.
with_libcxx() {
  local flags=(-DCMAKE_CXX_COMPILER="clang++$llvm" -DCMAKE_CXX_FLAGS=-stdlib=libc++)
  local gtest=$PWD/build/gtest-libcxx
  if [[ ! -d $gtest/installed ]]; then
    cmake -S /usr/src/googletest -B "$gtest" -G Ninja "${flags[@]}" >/dev/null
    cmake --build "$gtest" >/dev/null
    cmake --install "$gtest" --prefix "$gtest/installed" >/dev/null
  fi
  # Boost 1.74 does not know that libc++ has dropped std::result_of.
  short_run libcxx "${flags[0]}" "${flags[1]} -DBOOST_ASIO_HAS_STD_INVOKE_RESULT" -DCMAKE_PREFIX_PATH="$gtest/installed"
}

# Zydis is plain C, so the system's serves any toolchain. Only its own files are linked into the
# prefix, since the rest of /usr/include must stay hidden.
borrow_zydis() {
  ln -sf /usr/include/{Zydis,Zycore} "$1/include"
  ln -sf /usr/lib/x86_64-linux-gnu/libZy{dis,core}.so* "$1/lib"
}

with_conda() (
  local prefix=$PWD/build/conda/$1 packages
  read -ra packages <<<"$(conda_packages_for "$1")"
  if ! grep -qsxF "${packages[*]}" "$prefix/made-of"; then
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
      sysroot_linux-64=2.34 elfutils zlib xz zstd bzip2 "${packages[@]}"
    echo "${packages[*]}" >"$prefix/made-of"
  fi
  borrow_zydis "$prefix"
  export PATH=$prefix/bin:$PATH PKG_CONFIG_PATH=$prefix/lib/pkgconfig
  short_run "$1" -DCMAKE_CXX_COMPILER=x86_64-conda-linux-gnu-g++ -DCMAKE_PREFIX_PATH="$prefix"
)

toolchains() {
  need build test clang libcxx
  local only_build=
  if [[ ${1:-} == --only-build ]]; then only_build=yes && shift; fi
  if (($# == 0)); then set -- libcxx oldest newest; fi
  local name
  for name; do
    if [[ $name == libcxx ]]; then
      with_libcxx
    elif [[ -z $(conda_packages_for "$name") ]]; then
      echo "There is no toolchain named $name; choose libcxx, oldest or newest." >&2
      return 2
    elif command -v micromamba >/dev/null && [[ $(uname -m) == x86_64 ]]; then
      with_conda "$name"
    else
      echo "SKIPPED: the $name toolchain comes from conda-forge, and needs micromamba on x86-64." >&2
    fi
  done
}
