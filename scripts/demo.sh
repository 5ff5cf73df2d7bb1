#!/usr/bin/env bash
# Has an agent fix a bug through perch, with a scripted model. `./dev demo` runs this.
# Usage: demo.sh AGENT, the absolute path of Codex or of perch-fake-agent.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

agent=${1:?Usage: demo.sh AGENT}
source scripts/demo-common.sh
task=(run --agent codex --model gpt-6.2-sol --key fix-42 --verify "sh test.sh"
  "Fix the failing test")

make_repository() {
  cat >add.sh <<'EOF'
echo $(($1 - $2))
EOF
  cat >test.sh <<'EOF'
sum=$(sh add.sh 2 3)
[ "$sum" = 5 ] || { echo "FAIL: 2 + 3 gave $sum"; exit 1; }
echo PASS
EOF
  git init --quiet --initial-branch=main
  git add .
  git -c user.name=demo -c user.email=demo@example.invalid commit --quiet -m "Add two numbers"
}

# The same work twice: as the model's replies, and as the fake agent's steps.
write_scripts() {
  cat >"$demo/replies.json" <<'EOF'
[
  {"text": "Running the test first.", "shell": "sh test.sh"},
  {"text": "2 + 3 is not -1. Reading the code.", "shell": "cat add.sh"},
  {"text": "It subtracts. Fixing that.", "shell": "sed -i 's/ - / + /' add.sh && sh test.sh"},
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

[[ ! -d $demo/perch ]] || perch stop >/dev/null 2>&1 || true
rm -rf "$demo"
mkdir -p "$demo/home" "$demo/perch" "$repository"
cd "$repository"
make_repository
write_scripts
start_provider

echo "perch has a coding agent fix a bug. The agent is $(isolated "$agent" --version)."
echo "The model is scripted and the key is made up: no account is used, and nothing is billed."

heading "1. A repository has a failing test"
if show sh test.sh; then fail "the test passes before the fix"; fi

heading "2. perch starts its daemon, runs the agent, then checks the work"
show perch "${task[@]}"

heading "3. The agent changed one line"
show git diff
sh test.sh >/dev/null || fail "the agent did not fix the bug"

heading "4. A retry is safe: the same key gives the same result, and launches nothing"
requests=$(wc -l <"$demo/requests.jsonl")
show perch "${task[@]}"
(($(wc -l <"$demo/requests.jsonl") == requests)) || fail "the model was asked again"

heading "5. The result is short, and every byte that the agent wrote is stored"
session=$(perch show --key fix-42 --json)
read -r ref size recorded < <(jq -r '.stdout | "\(.ref) \(.size) \(.sha256)"' <<<"$session")
show perch cat "$ref" --bytes 0-100
read -r digest _ < <(perch cat "$ref" | sha256sum)
[[ $digest == "$recorded" ]] || fail "the stored bytes do not match their SHA-256"
printf '\nAll %s bytes read back with the recorded SHA-256, %s...\n' "$size" "${digest:0:16}"
