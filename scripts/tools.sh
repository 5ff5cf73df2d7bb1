# shellcheck shell=bash disable=SC2034
# Pinned programs that Debian does not package. All of them go under build/.

CODEX=@openai/codex@0.177.3
ALL_AGENTS=(@anthropic-ai/claude-code@2.1.358 "$CODEX" opencode-ai@1.19.5)
BUF_PACKAGE=@bufbuild/buf@1.76.0
PYTHON_TOOLS=(ruff==0.17.8 mypy==2.5.0)
# All run on Node 18. chart.js is here for its types, at the version that Debian ships.
JS_TOOLS=(eslint@9.39.1 @eslint/js@9.39.1 typescript@5.9.3 prettier@3.6.2 chart.js@3.9.1)
# For the Python client: what builds it, what types it, and the two ends of what it allows.
CLIENT_BUILD=(hatchling==1.33.0 grpcio-tools==1.86.0 mypy-protobuf==5.1.0)
CLIENT_TYPES=(types-grpcio==1.85.0.20261028 types-protobuf==7.37.0.20261218)
CLIENT_NEWEST=(grpcio==1.86.1 protobuf==7.37.1 pytest==9.2.0)
CLIENT_OLDEST=(grpcio==1.51.1 protobuf==4.21.12 pytest==7.2.1)
MCP_SDK=mcp==2.4.1
# Later versions of the conformance suite need Node 22.
MCP_PACKAGES=(@modelcontextprotocol/{server-memory@2026.8.31,server-everything@2026.8.31,conformance@0.1.13})
GRPCURL_CONDA_VERSION=1.9.3
# Debian 12's Go cannot build 1.9.3. This version names a socket as `-unix PATH`, where 1.9.3
# needs `unix://PATH`.
GRPCURL_GO_VERSION=1.9.1
PUEUE_VERSION=4.0.3
SEAWEEDFS_VERSION=4.18
KUBERNETES_VERSION=1.34.3

AGENTS_BIN=$PWD/build/agents/node_modules/.bin
BUF=$PWD/build/tools/node_modules/.bin/buf
VENV=$PWD/build/tools/venv
JS_BIN=$PWD/build/tools/js/node_modules/.bin
CLIENT_VENV=$PWD/build/tools/python-client
CLIENT_WHEELS=$PWD/build/tools/python-client-wheels
MCP_VENV=$PWD/build/tools/mcp
MCP_BIN=$PWD/build/tools/mcp-servers/node_modules/.bin
GRPCURL=$PWD/build/tools/grpcurl/bin/grpcurl
PUEUE_BIN=$PWD/build/tools/pueue/bin

# need_npm_packages DIRECTORY NAME@VERSION...
need_npm_packages() {
  local directory=$1 package missing=()
  shift
  for package; do
    grep -qsF "\"${package%@*}\": \"${package##*@}\"" "$directory/package.json" ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  have npm || need_packages npm ca-certificates
  say "installing with npm into $directory: ${missing[*]}"
  mkdir -p "$directory"
  npm install --prefix "$directory" --save-exact --no-audit --no-fund --loglevel=error \
    "${missing[@]}" >&2
}

need_agents() { need_npm_packages build/agents "$@"; }

need_mcp_packages() { need_npm_packages build/tools/mcp-servers "${MCP_PACKAGES[@]}"; }

need_buf() { need_npm_packages build/tools "$BUF_PACKAGE"; }

need_js_tools() { need_npm_packages build/tools/js "${JS_TOOLS[@]}"; }

# need_python_packages VENV NAME==VERSION...
need_python_packages() {
  local venv=$1
  shift
  [[ -f $venv/pins && $(<"$venv/pins") == "$*" ]] && return
  need_packages python3-venv ca-certificates
  say "installing with pip into build/tools: $*"
  /usr/bin/python3 -m venv "$venv"
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@"
  echo "$*" >"$venv/pins"
}

need_python_tools() { need_python_packages "$VENV" "${PYTHON_TOOLS[@]}"; }

need_mcp_sdk() { need_python_packages "$MCP_VENV" "$MCP_SDK"; }

need_client_tools() {
  need_python_packages "$CLIENT_VENV" "${CLIENT_BUILD[@]}" "${CLIENT_TYPES[@]}" "${CLIENT_NEWEST[@]}"
}

# Wheels for pip to install the Python client from, where there is no network.
need_client_wheels() {
  need_client_tools
  # The first release with a wheel for Debian 13's Python.
  /usr/bin/python3 -c 'import sys; sys.exit(sys.version_info >= (3, 12))' ||
    CLIENT_OLDEST[0]=grpcio==1.66.2
  export PERCH_TEST_WHEELS=$CLIENT_WHEELS PERCH_TEST_BUILD_PYTHON=$CLIENT_VENV/bin/python
  export PERCH_TEST_OLDEST="${CLIENT_OLDEST[*]}" PERCH_TEST_NEWEST="${CLIENT_NEWEST[*]}"
  local pins="${CLIENT_BUILD[*]} ${CLIENT_NEWEST[*]} ${CLIENT_OLDEST[*]}"
  [[ -f $CLIENT_WHEELS/pins && $(<"$CLIENT_WHEELS/pins") == "$pins" ]] && return
  say "downloading with pip into build/tools: $pins"
  rm -rf "$CLIENT_WHEELS"
  local download=("$CLIENT_VENV/bin/python" -m pip download --quiet --disable-pip-version-check
    --only-binary :all: --dest "$CLIENT_WHEELS")
  "${download[@]}" "${CLIENT_BUILD[@]}" "${CLIENT_NEWEST[@]}"
  "${download[@]}" "${CLIENT_OLDEST[@]}"
  echo "$pins" >"$CLIENT_WHEELS/pins"
}

need_grpcurl() {
  [[ -x $GRPCURL ]] && return
  local prefix=${GRPCURL%/bin/*}
  if have micromamba; then
    say "installing with micromamba into build/tools: grpcurl $GRPCURL_CONDA_VERSION"
    micromamba create --yes --quiet --prefix "$prefix" --override-channels -c conda-forge \
      "grpcurl=$GRPCURL_CONDA_VERSION"
    return
  fi
  have go || need_packages golang-go ca-certificates
  say "installing with go into build/tools: grpcurl $GRPCURL_GO_VERSION"
  GOBIN=$prefix/bin go install "github.com/fullstorydev/grpcurl/cmd/grpcurl@v$GRPCURL_GO_VERSION"
}

need_kubernetes() {
  local prefix=$PWD/build/tools/kubernetes
  need_packages tini
  [[ -x $prefix/bin/kube-apiserver && -x $prefix/bin/kubectl ]] && return
  have micromamba || die "the cluster tests get Kubernetes with micromamba; install that first"
  say "installing with micromamba into build/tools: kubernetes $KUBERNETES_VERSION"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels -c conda-forge \
    kubernetes-{server,client}="$KUBERNETES_VERSION"
}

need_seaweedfs() {
  local prefix=$PWD/build/tools/seaweedfs
  [[ -x $prefix/bin/weed ]] && return
  have micromamba || die "the archive's tests get SeaweedFS with micromamba; install that first"
  say "installing with micromamba into build/tools: seaweedfs $SEAWEEDFS_VERSION"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels -c conda-forge \
    "seaweedfs=$SEAWEEDFS_VERSION"
}

need_pueue() {
  [[ -x $PUEUE_BIN/pueue ]] && return
  have micromamba || die "the benchmarks get their peer, pueue, with micromamba; install that first"
  say "installing with micromamba into build/tools: pueue $PUEUE_VERSION"
  micromamba create --yes --quiet --prefix "${PUEUE_BIN%/bin}" --override-channels -c conda-forge \
    "pueue=$PUEUE_VERSION"
}
