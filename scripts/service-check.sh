# shellcheck shell=bash
# What an administrator does with the package, under a real systemd. clean-root.sh feeds this to a
# shell in its root, where the package's dependencies are installed. It deletes the service's data,
# so it refuses to run anywhere else.

step() { echo "-- $*"; }

fail() {
  echo "failed: $*" >&2
  sudo journalctl --no-pager --unit perch --lines 20 >&2
  exit 1
}

# says TEXT COMMAND...
says() {
  local output
  output=$("${@:2}" 2>&1) || true
  [[ $output == *"$1"* ]] || fail "${*:2} printed no \"$1\", but: $output"
}

# eventually COMMAND...
eventually() {
  for _ in {1..300}; do
    if ("$@") 2>/dev/null; then return; fi
    sleep 0.1
  done
  "$@"
}

daemon_pid() { systemctl_show MainPID; }

systemctl_show() { sudo systemctl show --value --property "$1" perch; }

main() {
  set -euo pipefail
  local gate=/tmp/perch-gate-$RANDOM session before
  [[ $(systemd-detect-virt --container) == container-other && $USER == tester ]] ||
    fail "this is not the root that clean-root.sh boots"
  cd /tmp
  sudo systemctl is-system-running --wait >/dev/null || true

  step "an install enables and starts a valid unit, and a client never starts its daemon"
  sudo dpkg --purge perch &>/dev/null
  sudo rm -rf /etc/systemd/system/perch.service.d /var/lib/perch
  sudo dpkg --install ~/perch_*.deb >/dev/null
  sudo systemd-analyze verify --man=no perch.service
  says enabled sudo systemctl is-enabled perch
  says running systemctl_show SubState
  sudo systemctl stop perch
  says "service is not running" sudo perch status
  says "sudo -u perch perch serve" sudo perch serve

  step "root and the user perch reach the service, whose sessions get its keys"
  echo CHECKED_KEY=made-up | sudo install -m 600 /dev/stdin /etc/perch/environment
  printf '[environment]\npass = ["CHECKED_KEY"]\n' | sudo tee -a /etc/perch/config.toml >/dev/null
  sudo systemctl start perch
  says "\"pid\":$(daemon_pid)" sudo perch status --json
  says "\"pid\":$(daemon_pid)" sudo -u perch perch status --json
  says CONTAINMENT_CGROUP sudo perch status --json
  # shellcheck disable=SC2016 # The session's shell expands these.
  says "perch /var/lib/perch made-up" sudo perch run -- sh -c 'echo $(id -un) $HOME $CHECKED_KEY'

  step "a session outlives a restart, a stop and an upgrade"
  session=$(sudo perch run --detach -- sh -c \
    "echo before; until [ -e $gate ]; do sleep 0.1; done; echo after")
  eventually says before sudo perch logs "$session"
  before=$(daemon_pid)
  sudo systemctl restart perch
  [[ $(daemon_pid) != "$before" ]] || fail "the restart left the old daemon"
  sudo perch stop >/dev/null
  says SESSION_STATE_RUNNING sudo perch show --json "$session"
  sudo systemctl stop perch
  sudo systemctl start perch
  before=$(daemon_pid)
  sudo dpkg --install ~/perch_*.deb >/dev/null
  [[ $(daemon_pid) != "$before" ]] || fail "the upgrade left the old daemon"
  says SESSION_STATE_RUNNING sudo perch show --json "$session"
  touch "$gate"
  says SESSION_STATE_SUCCEEDED sudo perch wait --json "$session"
  [[ $(sudo perch logs "$session") == $'before\nafter' ]] || fail "the session's output changed"

  step "a reload applies the config and keeps the daemon"
  before=$(daemon_pid)
  printf '[queue]\nmax_running = 7\n' | sudo tee -a /etc/perch/config.toml >/dev/null
  sudo systemctl reload perch
  eventually says '"max_running":7' sudo perch status --json
  [[ $(daemon_pid) == "$before" ]] || fail "the reload replaced the daemon"

  step "with the example drop-in, a tenant's session runs as its user"
  id perch-acme &>/dev/null ||
    sudo useradd --system --create-home --key HOME_MODE=0700 --shell /bin/bash perch-acme
  printf '[tenants.acme]\nuser = "perch-acme"\n' | sudo tee -a /etc/perch/config.toml >/dev/null
  sudo install -D -m 644 -t /etc/systemd/system/perch.service.d \
    /usr/share/doc/perch/examples/tenant-users.conf
  sudo systemctl daemon-reload
  sudo systemctl restart perch
  says "(perch-acme)" sudo perch run --tenant acme -- id
  sudo rm -r /etc/systemd/system/perch.service.d /etc/perch/environment

  step "a purge stops the service, and keeps the stored data"
  says "keeping the user perch and /var/lib/perch" sudo dpkg --purge perch
  says inactive systemctl_show ActiveState
  sudo test -d /var/lib/perch/state/journal
}

# Nothing in it may read the rest of this script from stdin.
main </dev/null
