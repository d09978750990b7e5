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

# The system's packaged crates, where it has them, need no network.
build_tokio() {
  need tokio || true
  command -v cargo >/dev/null || need cargo || true
  if ! command -v cargo >/dev/null; then
    echo "Skipping Tokio: there is no cargo, and none could be installed." >&2
    return
  fi
  local options=()
  if compgen -G '/usr/share/cargo/registry/tokio-1*' >/dev/null; then
    options=(--offline --config 'source.crates-io.replace-with="system"'
      --config 'source.system.directory="/usr/share/cargo/registry"')
  fi
  # Built from a copy, so that the lock file, which is this machine's, stays out of the checkout.
  mkdir -p build/tokio
  cp -pr bench/peers/tokio/{Cargo.toml,src} build/tokio
  if (cd build/tokio && cargo build --quiet --release "${options[@]}"); then
    cp build/tokio/target/release/hearth-peer-tokio build/release/bin
  else
    echo "Skipping Tokio: it did not compile." >&2
  fi
}
