#!/usr/bin/env bash
# Has an agent fix a bug through perch, with a scripted model. `./dev demo` runs this.
# Usage: demo.sh AGENT, the absolute path of Codex or of perch-fake-agent.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

agent=${1:?Usage: demo.sh AGENT}
bin=$PWD/build/bin
# Not under /tmp, where Codex refuses to set up its helper programs.
demo=$PWD/build/demo
repository=$demo/repository
prompt="Fix the failing test"

heading() { printf '\n== %s\n' "$*"; }

fail() {
  echo "demo: $*" >&2
  exit 1
}

# Nothing of the user's reaches the agent: no login, no key, no settings.
isolated() {
  env -i PATH="$PATH" LANG=C.UTF-8 TERM="${TERM:-dumb}" HOME="$demo/home" \
    PERCH_HOME="$demo/perch" CODEX_API_KEY=sk-made-up-for-the-demo \
    PERCH_FAKE_SCRIPT="$demo/steps.json" "$@"
}

perch() { isolated "$bin/perch" "$@"; }

run_agent() { perch run --agent codex --key fix-42 --cwd "$repository" "$@" "$prompt"; }

make_repository() {
  cat >"$repository/add.sh" <<'EOF'
echo $(($1 - $2))
EOF
  cat >"$repository/test.sh" <<'EOF'
sum=$(sh add.sh 2 3)
[ "$sum" = 5 ] || { echo "FAIL: 2 + 3 gave $sum"; exit 1; }
echo PASS
EOF
  isolated git -C "$repository" init --quiet --initial-branch=main
  isolated git -C "$repository" add .
  isolated git -C "$repository" -c user.name=demo -c user.email=demo@example.invalid \
    commit --quiet --message "Add two numbers"
}

# The same work twice: as the model's replies, and as the fake agent's steps.
write_scripts() {
  cat >"$demo/replies.json" <<'EOF'
[
  {"text": "Running the test first.", "shell": "sh test.sh; cat add.sh"},
  {"text": "add.sh subtracts.", "shell": "sed -i 's/ - / + /' add.sh && sh test.sh"},
  {"text": "add.sh subtracted its arguments. It now adds them, and the test passes."}
]
EOF
  jq '[.[] | {say: .text}, {run: (.shell // empty)}]' "$demo/replies.json" >"$demo/steps.json"
}

start_provider() {
  local output url
  exec {output}< <(exec "$bin/perch-fake-provider" --script "$demo/replies.json" \
    --log "$demo/requests.jsonl")
  provider=$!
  trap 'perch stop >/dev/null 2>&1 || true; kill "$provider" 2>/dev/null' EXIT
  read -r url <&"$output" || fail "the scripted provider did not start"
  # A JSON string is also a TOML string.
  jq -nr --arg agent "$agent" --arg url "$url" \
    '"[agents.codex]", "binary = \($agent | tojson)", "[providers.openai]", "url = \($url | tojson)"' \
    >"$demo/perch/config.toml"
}

rm -rf "$demo"
mkdir -p "$demo/home" "$demo/perch" "$repository"
make_repository
write_scripts
start_provider

heading "Agent: $(isolated "$agent" --version)"
echo "The model is scripted and the key is made up. No account is used."

heading "perch run --agent codex --key fix-42 \"$prompt\""
run_agent

heading "What the agent changed"
isolated git -C "$repository" --no-pager diff
(cd "$repository" && sh test.sh) || fail "the agent did not fix the bug"

heading "The same key again"
requests=$(wc -l <"$demo/requests.jsonl")
session=$(run_agent --json)
(($(wc -l <"$demo/requests.jsonl") == requests)) || fail "the model was asked again"
jq -r '"Session \(.id) is \(.state), and the model got no new request."' <<<"$session"

ref=$(jq -r .stdout.ref <<<"$session")
heading "perch cat $ref"
perch cat "$ref" | tee "$demo/stdout"
read -r digest _ < <(sha256sum <"$demo/stdout")
[[ $digest == "$(jq -r .stdout.sha256 <<<"$session")" ]] ||
  fail "the stored bytes do not match their SHA-256"
printf '\nThese bytes match the recorded SHA-256, %s.\n' "$digest"
echo "The demo's files are in build/demo."
