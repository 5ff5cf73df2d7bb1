#!/usr/bin/env bash
# Proves the README and the package in a clean Debian root. `./dev prove` runs this, as root.
# Usage: clean-root.sh RELEASE DIRECTORY [STEP...]
set -euo pipefail
self=$(realpath "${BASH_SOURCE[0]}")
cd "$(dirname "$self")/.."
source scripts/packages.sh

release=$1
root=$(realpath -m "$2")
steps=("${@:3}")
((${#steps[@]} > 0)) || steps=(demo test package service)

# Makes the root this process's own, with the repository at /srv/perch.git. Its mounts end with the
# namespace. Unlike chroot, pivot_root leaves an ordinary user able to make a user namespace.
become_root_directory() {
  mount --bind "$root" "$root"
  mkdir -p "$root/srv/perch.git" "$root/mnt"
  mount --bind -o ro "$(git -c safe.directory="$PWD" rev-parse --git-common-dir)" "$root/srv/perch.git"
  mount -t proc proc "$root/proc"
  # Otherwise the root's systemd would set this machine's kernel variables.
  mount --bind -o ro "$root/proc/sys" "$root/proc/sys"
  mount -t sysfs -o ro sysfs "$root/sys"
  mount -t cgroup2 cgroup2 "$root/sys/fs/cgroup"
  mount -t tmpfs tmpfs "$root/run"
  mount -t tmpfs -o mode=755 tmpfs "$root/dev"
  cp -a /dev/{null,zero,full,random,urandom,tty,fd,stdin,stdout,stderr} "$root/dev"
  mkdir "$root"/dev/{pts,shm}
  mount -t devpts -o newinstance,ptmxmode=666 devpts "$root/dev/pts"
  mount -t tmpfs tmpfs "$root/dev/shm"
  ln -s pts/ptmx "$root/dev/ptmx"
  cd "$root"
  pivot_root . mnt
  hash -r
  umount --lazy /mnt
}

# This script again, as the first process of new namespaces.
if [[ ${steps[0]} == --inside ]]; then
  become_root_directory
  # The kernel lets systemd take over only as the first process. Anything else needs one that reaps.
  [[ ${steps[1]} != */systemd ]] || exec env -i container=perch "${steps[@]:1}"
  env -i PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 "${steps[@]:1}"
  exit
fi

NAMESPACES=(unshare --mount --pid --ipc --uts --cgroup --fork --kill-child)

inside() { "${NAMESPACES[@]}" "$self" "$release" "$root" --inside "$@"; }

as_user() { inside runuser --login tester --command "$1"; }

bootstrap() {
  [[ ! -e $root || -z $(ls -A "$root") ]] || die "$root exists, and is no root that this script made"
  unshare --mount --pid --fork debootstrap --variant=minbase --include=sudo,git,ca-certificates \
    "$release" "$root" >/dev/null
  # The root reaches the network as this machine does.
  cp /etc/hosts "$root/etc"
  cp -r /usr/local/share/ca-certificates "$root/usr/local/share" 2>/dev/null || true
  apt-config dump | grep -E '^Acquire::(https?::Proxy|Check-)' >"$root/etc/apt/apt.conf.d/99host" || true
  inside update-ca-certificates >/dev/null
  inside git config --system safe.directory /srv/perch.git
  inside useradd --create-home --shell /bin/bash tester
  echo 'tester ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/tester"
}

# Boots systemd in a cgroup of its own and with no network but loopback, and runs service-check.sh.
check_service() {
  local hierarchy outer init
  hierarchy=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET) ||
    die "systemd needs cgroup v2 mounted"
  cgroup=$hierarchy/perch-proof-$$
  mkdir "$cgroup"
  trap remove_cgroup EXIT
  (
    echo "$BASHPID" >"$cgroup/cgroup.procs"
    exec "${NAMESPACES[@]}" --net "$self" "$release" "$root" --inside /lib/systemd/systemd \
      --unit=basic.target
  ) &
  outer=$!
  disown
  until init=$(pgrep --parent "$outer") && [[ -S /proc/$init/root/run/systemd/private ]]; do
    kill -0 "$outer" 2>/dev/null || die "systemd did not start"
    sleep 0.2
  done
  nsenter --target "$init" --all env -i PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 \
    runuser --login tester --command 'bash -s' <scripts/service-check.sh
}

remove_cgroup() {
  echo 1 >"$cgroup/cgroup.kill"
  while grep -q 'populated 1' "$cgroup/cgroup.events"; do sleep 0.1; done
  find "$cgroup" -depth -type d -delete
}

run_step() {
  case $1 in
    demo | test) as_user "cd perch && time ./dev $1" ;;
    package)
      as_user 'cd perch && ./dev package && rm -f ~/*.deb && cp build/package/*.deb ~ &&
        sudo DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
          --reinstall ~/*.deb systemd >/dev/null'
      # shellcheck disable=SC2016 # The root's shell expands these.
      as_user 'mv perch moved && trap "mv ~/moved ~/perch" EXIT && cd /tmp &&
        [ "$(command -v perch)" = /usr/bin/perch ] && perch run -- echo installed && perch stop'
      ;;
    service) (check_service) ;;
    *) die "the steps are demo, test, package and service, not $1" ;;
  esac
}

[[ -f $root/etc/sudoers.d/tester ]] || bootstrap
as_user '[ -d perch ] || git clone --quiet file:///srv/perch.git perch; git -C perch pull --quiet'
for step in "${steps[@]}"; do
  say "$release: $step"
  run_step "$step"
done
say "$release passed: ${steps[*]}"
