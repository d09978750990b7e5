# Builds the peers that are not in C++ beside hearth-bench, or says why not. Sourced by ./dev.

# The Go on the PATH, else conda-forge's if micromamba is there, else the system's, which is older.
find_go() {
  if ! command -v go >/dev/null && [[ ! -x build/go/bin/go ]] && command -v micromamba >/dev/null; then
    echo "Installing Go under build/go"
    micromamba create --quiet --yes --prefix "$PWD/build/go" -c conda-forge go-nocgo >/dev/null || true
  fi
  PATH=$PATH:$PWD/build/go/bin
  command -v go >/dev/null || need go || true
  command -v go >/dev/null
}

# usage: build_go NAME DIRECTORY SOURCES
build_go() {
  if ! find_go; then
    echo "Skipping $1: there is no Go compiler, and none could be installed." >&2
  elif ! (out=$PWD/build/release/bin/$1 && cd "$2" && go build -buildvcs=false -o "$out" "$3"); then
    echo "Skipping $1: it did not compile." >&2
  fi
}

# The current Tokio if cargo can fetch it. Else the system's packaged one, which may be years older.
build_tokio() {
  command -v cargo >/dev/null || need cargo || true
  if ! command -v cargo >/dev/null; then
    echo "Skipping Tokio: there is no cargo, and none could be installed." >&2
    return
  fi
  # Built from a copy, so that the lock file, which is this machine's, stays out of the checkout.
  mkdir -p build/tokio
  cp -pr bench/peers/tokio/{Cargo.toml,src} build/tokio
  local options=()
  if ! (cd build/tokio && CARGO_NET_RETRY=0 cargo fetch --quiet 2>/dev/null); then
    need tokio || true
    rm -f build/tokio/Cargo.lock
    options=(--offline --config 'source.crates-io.replace-with="system"'
      --config 'source.system.directory="/usr/share/cargo/registry"')
  fi
  if (cd build/tokio && cargo build --quiet --release "${options[@]}"); then
    cp build/tokio/target/release/hearth-peer-tokio build/release/bin
  else
    echo "Skipping Tokio: it did not compile." >&2
  fi
}

# The C++ peers and the micro-benchmarks again, with conda-forge's Boost and the same compiler.
build_with_current_boost() {
  local prefix=$PWD/build/conda/boost
  if ! command -v micromamba >/dev/null; then
    echo "The peers use the system's Boost, since the current one takes micromamba." >&2
    return
  fi
  [[ -d $prefix/include/boost ]] ||
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge libboost-devel
  # That Boost needs the newer libstdc++ that comes with it. CMake gives no run path to a directory named by -L.
  configure peers -DBUILD_TESTING=OFF -DHEARTH_BUILD_EXAMPLES=OFF -DBoost_ROOT="$prefix" \
    -DCMAKE_EXE_LINKER_FLAGS="-L$prefix/lib -Wl,-rpath,$prefix/lib"
  build peers --target hearth-peer-native hearth-micro
  build/peers/bin/hearth-micro --benchmark_list_tests >/dev/null # fails if it cannot load that Boost
  cp build/peers/bin/hearth-{peer-native,micro} build/release/bin
}
