# The system packages that ./dev needs, and their installation. Sourced by ./dev.

# One version of LLVM, since clang-format's output differs between versions.
llvm=-19

# The first to skip the system's headers, which makes it four times as fast.
tidy=clang-tidy-22

packages_for() {
  case $1 in
    build) echo g++ cmake ninja-build pkg-config libboost-context-dev libdw-dev libhwloc-dev liburing-dev libzydis-dev ;;
    bench) echo libcli11-dev libfmt-dev nlohmann-json3-dev ;;
    micro) echo libbenchmark-dev libboost-fiber-dev libtbb-dev ;;
    test) echo libgtest-dev libgmock-dev librapidcheck-dev python3 make git ;;
    tools) echo gdb valgrind dpkg-dev file ;;
    mypy) echo mypy ;;
    docs) echo doxygen ;;
    package) echo dpkg-dev file ;;
    ports)
      echo libssl-dev libhiredis-dev libthrift-dev thrift-compiler libcurl4-openssl-dev \
        libgrpc++-dev libprotobuf-dev protobuf-compiler-grpc libpq-dev libmemcached-dev libcpp-httplib-dev \
        python3-thrift python3-grpcio python3-protobuf redis-tools curl wrk openssl
      ;;
    cross) echo g++-aarch64-linux-gnu qemu-user ;;
    aarch64)
      echo libstdc++-12-dev libboost-context-dev libdw-dev libhwloc-dev liburing-dev libssl-dev libhiredis-dev \
        libgtest-dev libgmock-dev librapidcheck-dev "$(packages_for bench)"
      ;;
    python) echo python3 git ;;
    suites) echo python3 g++ make perl iproute2 xz-utils ;;
    go) echo golang-go ;;
    cargo) echo cargo ;;
    tokio) echo librust-tokio-dev ;;
    clang) echo clang{,-format}$llvm llvm$llvm libclang-rt$llvm-dev ;;
    libcxx) echo libc++$llvm-dev libc++abi$llvm-dev googletest ;;
    tidy) echo $tidy ;;
  esac
}

is_installed() {
  [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]] ||
    { [[ $1 == pkg-config ]] && command -v pkg-config >/dev/null; }
}

has_apt() { command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; }

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    echo "Run this as root, then try again: $*" >&2
    return 1
  fi
}

update_lists() {
  as_root apt-get update -qq || echo "Could not update the package lists; trying anyway." >&2
}

install_missing() {
  local package missing=()
  for package; do is_installed "$package" || missing+=("$package"); done
  if ((${#missing[@]} > 0)); then
    echo "Installing ${missing[*]}"
    update_lists
    as_root env DEBIAN_FRONTEND=noninteractive \
      apt-get install -qq --yes --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" >/dev/null
  fi
}

# Installs whatever is missing of the named groups.
need() {
  local group package wanted=()
  for group; do read -ra package <<<"$(packages_for "$group")" && wanted+=("${package[@]}"); done

  if ! has_apt; then
    echo "This is not Debian or Ubuntu, so nothing is installed for you. If the build fails," >&2
    echo "install your system's equivalents of: ${wanted[*]}" >&2
    return
  fi

  install_missing "${wanted[@]}"
  if [[ " $* " == *" servers "* ]]; then unpack_servers; fi
}

PATH=$PATH:$PWD/build/tools/usr/bin

# usage: unpack_under DIRECTORY PACKAGE...
unpack_under() {
  echo "Unpacking ${*:2} under $1"
  mkdir -p "$1"
  (
    cd "$1"
    apt-get download -qq "${@:2}" 2>/dev/null || { update_lists && apt-get download -qq "${@:2}"; }
    for archive in *.deb; do dpkg-deb --extract "$archive" . && rm "$archive"; done
  )
}

# Unpacks a missing program's packages under build/tools, since to install them would start a service.
# usage: unpack PROGRAM PACKAGE...
unpack() {
  if command -v "$1" >/dev/null || ! has_apt; then return; fi
  unpack_under build/tools "${@:2}"
}

# The packages that one depends on, whose names match a pattern.
dependencies_of() {
  apt-cache show "$1" >/dev/null 2>&1 || update_lists >&2
  apt-cache depends --important -o APT::Cache::ShowOnlyFirstOr=true "$1" |
    awk -v pattern="$2" '$1 ~ /Depends:$/ && $2 ~ pattern { print $2 }'
}

# Installs the shared libraries that a package needs. Only PostgreSQL's JIT needs LLVM.
install_libraries_of() {
  install_missing $(dependencies_of "$1" '^(lib|zlib|tzdata)' | grep -v ^libllvm)
}

# As unpack, for one package, whose shared libraries are installed.
unpack_with_libraries() {
  if command -v "$1" >/dev/null; then return; fi
  install_libraries_of "$2"
  unpack "$@"
}

# What the tests and benchmarks of ported servers and of drivers run against. See also backend.sh.
unpack_servers() {
  unpack redis-server redis-server redis-tools
  unpack_with_libraries memcached memcached
  if ! compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null &&
    ! compgen -G 'build/tools/usr/lib/postgresql/*/bin/postgres' >/dev/null; then
    unpack_with_libraries postgres "$(dependencies_of postgresql '^postgresql-[0-9]+$')"
  fi
  if apt-cache show promtool 2>/dev/null | grep -q ^Filename; then
    unpack promtool promtool
  else
    unpack promtool prometheus
  fi
}
