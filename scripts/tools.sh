# shellcheck shell=bash disable=SC2034
# Pinned programs that Debian does not package. All of them go under build/.

CODEX=@openai/codex@0.177.3
ALL_AGENTS=(@anthropic-ai/claude-code@2.1.358 "$CODEX" opencode-ai@1.19.5)
BUF_PACKAGE=@bufbuild/buf@1.76.0
PYTHON_TOOLS=(ruff==0.17.8 mypy==2.5.0)
# All run on Node 18. chart.js is here for its types, at the version that Debian ships.
JS_TOOLS=(eslint@9.39.1 @eslint/js@9.39.1 typescript@5.9.3 prettier@3.6.2 chart.js@3.9.1)
MCP_SDK=mcp==2.4.1
# Later versions of the conformance suite need Node 22.
MCP_PACKAGES=(@modelcontextprotocol/{server-memory@2026.8.31,server-everything@2026.8.31,conformance@0.1.13})
GRPCURL_CONDA_VERSION=1.9.3
# Debian 12's Go cannot build 1.9.3. This version names a socket as `-unix PATH`, where 1.9.3
# needs `unix://PATH`.
GRPCURL_GO_VERSION=1.9.1
PUEUE_VERSION=4.0.3

AGENTS_BIN=$PWD/build/agents/node_modules/.bin
BUF=$PWD/build/tools/node_modules/.bin/buf
VENV=$PWD/build/tools/venv
JS_BIN=$PWD/build/tools/js/node_modules/.bin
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

need_pueue() {
  [[ -x $PUEUE_BIN/pueue ]] && return
  have micromamba || die "the benchmarks get their peer, pueue, with micromamba; install that first"
  say "installing with micromamba into build/tools: pueue $PUEUE_VERSION"
  micromamba create --yes --quiet --prefix "${PUEUE_BIN%/bin}" --override-channels -c conda-forge \
    "pueue=$PUEUE_VERSION"
}
