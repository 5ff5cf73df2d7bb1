#!/usr/bin/env bash
# Runs a command in a new network namespace that has only loopback.
set -euo pipefail

(($# > 0)) || {
  echo "Usage: $0 COMMAND [ARG...]" >&2
  exit 2
}

flags=(--net)
unshare --net true 2>/dev/null || flags+=(--user --map-root-user)
# shellcheck disable=SC2016 # The inner shell expands these.
exec unshare "${flags[@]}" sh -c 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"' sh "$@"
