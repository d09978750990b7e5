# A root of aarch64 libraries to cross-compile against. Sourced by ./dev.

# Unpacks the packages under a directory, with lists of its own, so that the system's apt never
# learns of a second architecture.
# usage: unpack_aarch64 DIRECTORY PACKAGE...
unpack_aarch64() {
  local root=$1 archive
  [[ ! -e $root/complete ]] || return 0
  echo "Unpacking aarch64 libraries under $root"
  mkdir -p "$root"/apt/{lists,archives}/partial
  : >"$root/apt/status"
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1
    -o APT::Sandbox::User="$(id -un)" -o Dir::State::Lists="$root/apt/lists"
    -o Dir::State::Status="$root/apt/status" -o Dir::Cache="$root/apt")
  "${apt[@]}" update || echo "Could not update every package list; trying anyway." >&2
  "${apt[@]}" install --yes --download-only --no-install-recommends "${@:2}" >/dev/null
  for archive in "$root"/apt/archives/*.deb; do dpkg-deb --extract "$archive" "$root"; done
  # A link to an absolute path would lead to the host's files.
  find "$root" -type l -lname '/*' -exec sh -c 'ln -sfn "$0$(readlink "$1")" "$1"' "$root" {} \;
  rm -r "$root/apt"
  touch "$root/complete"
}
