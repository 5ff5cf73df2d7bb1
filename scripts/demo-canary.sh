#!/usr/bin/env bash
# Runs a small canary through fake proxies, and leaves its dashboard up. `./dev demo` runs this after
# demo.sh, and outside that one's network namespace, which no browser could reach.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/demo-common.sh

# pin_fake NAME SWITCH...
pin_fake() {
  printf '#!/usr/bin/env bash\nexec %q %s "$@"\n' "$bin/perch-fake-proxy" "${*:2}" >"$demo/fake-$1"
  chmod +x "$demo/fake-$1"
  perch pin "$1" "$demo/fake-$1" >/dev/null 2>&1
}

start_provider() {
  local output url
  # One long output, which the proxies shorten, and then a few more turns.
  jq -n '[{shell: "seq 100 199"}, {shell: "seq 1000 1599"}, (range(6) | {shell: "seq 100 219"}),
    {text: "Done."}]' >"$demo/canary-replies.json"
  exec {output}< <(exec "$bin/perch-fake-provider" --script "$demo/canary-replies.json" \
    --by-turn --bill prefix)
  provider=$!
  trap 'kill "$provider" 2>/dev/null' EXIT
  read -r url <&"$output" || fail "the scripted provider did not start"
  jq -nr --arg agent "$bin/perch-fake-agent" --arg url "$url" \
    '"[agents.claude]", "binary = \($agent | tojson)", "[providers.anthropic]", "url = \($url | tojson)"' \
    >"$demo/perch/config.toml"
}

write_tasks() {
  cat >"$demo/tasks.toml" <<'EOF'
model = "claude-sonnet-4-5"
repository = "repository"
check = "test -e add.sh"
budget_usd = 50

[arms.fake-honest]
path = "headroom"

[arms.fake-cache-breaker]
path = "caveman"

[tasks.read-a-log]
prompt = "Read the log."

[tasks.sum-a-report]
prompt = "Sum up the report."
EOF
  echo '[{"converse": true}]' >"$demo/steps.json"
}

start_provider
write_tasks
pin_fake headroom
pin_fake caveman --fault rewrite-history
pin_fake caveman-mcp
sed -i '/^\[paths\.\(caveman\|headroom\)\]$/a expose_retrieval = true' "$demo/perch/config.toml"
cd "$demo"

heading "6. The canary: is a proxy safe, and is it really cheaper?"
cat <<'EOF'
The agent, the provider and both proxies are FAKES, so this says nothing of Headroom or Caveman, and
nothing is billed. perch's part is real. Both proxies shorten the same output, and one also rewrites
history, which breaks the provider's prompt cache. It takes a few hundred sessions, about half a minute.

EOF
echo "$bold\$ perch canary bench tasks.toml$plain"
isolated env ANTHROPIC_API_KEY=sk-ant-made-up-for-the-demo "$bin/perch" canary bench tasks.toml \
  >report.txt 2>canary.log || fail "the canary promoted nothing; see build/demo/canary.log"
sed -n '1,/^Tasks/{/^Tasks/!p}; /^fake-[a-z-]* is /p' report.txt

heading "Your turn"
cat <<EOF
The dashboard has that canary's gates and intervals, and every session. This link signs you in once:

  $(perch dashboard --print)

The demo's files are in build/demo. To stop its daemon: PERCH_HOME=$demo/perch $bin/perch stop

With an agent that you are logged in to, in your own project:

  $bin/perch run --agent claude --read-only "Explain this project"

That uses your account. --agent also takes codex and opencode, and --help has the rest.
EOF
