# shellcheck shell=bash disable=SC2034
# Debian packages, and the messages that the other parts of ./dev share.

say() { printf 'dev: %s\n' "$*" >&2; }

die() {
  say "$@"
  exit 1
}

have() { command -v "$1" >/dev/null; }

# Debian 12's default Boost is too old.
boost_package() {
  if grep -qsx 'VERSION_CODENAME=bookworm' /etc/os-release; then
    echo libboost1.81-dev
  else
    echo libboost-dev
  fi
}

BUILD_PACKAGES=(
  g++ cmake ninja-build pkg-config ccache mold git
  libgrpc++-dev protobuf-compiler protobuf-compiler-grpc libprotobuf-dev libabsl-dev
  "$(boost_package)" libssl-dev librocksdb-dev libspdlog-dev libcli11-dev libtomlplusplus-dev
  nlohmann-json3-dev libsimdjson-dev libzstd-dev zlib1g-dev libre2-dev prometheus-cpp-dev libjs-chart.js
  libarchive-dev libcurl4-openssl-dev libxml2-dev libcmark-dev libyaml-cpp-dev
)
TEST_PACKAGES=(
  libgtest-dev libgmock-dev librapidcheck-dev iproute2 jq openssl zstd groff-base zsh fish
  python3-pytest python3-pytest-xdist python3-grpcio python3-protobuf
)
have node || TEST_PACKAGES+=(nodejs)

# Installs those of the named packages that are missing.
need_packages() {
  if ! have dpkg-query; then
    say "this is not Debian, so install the equivalents of these yourself: $*"
    return
  fi
  local package missing=() as_root=()
  for package; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  if ((EUID != 0)); then
    have sudo || die "sudo is missing; as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}
