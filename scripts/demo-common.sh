# shellcheck shell=bash disable=SC2034
# What the two halves of the demo share.

bin=$PWD/build/bin
# Not under /tmp, where Codex refuses to set up its helper programs.
demo=$PWD/build/demo
repository=$demo/repository

bold='' plain=''
if [[ -t 1 && -z ${NO_COLOR:-} && ${TERM:-dumb} != dumb ]]; then
  bold=$'\e[1m' plain=$'\e[0m'
fi

heading() { printf '\n%s== %s%s\n\n' "$bold" "$*" "$plain"; }

# Prints a command as a user would type it, then runs it.
show() {
  local word line=\$
  for word; do
    [[ $word == *' '* ]] && word=\"$word\"
    line+=" $word"
  done
  echo "$bold$line$plain"
  "$@" 2>&1
}

fail() {
  echo "demo: $*" >&2
  exit 1
}

# Nothing of the user's reaches the agent: no login, no key, no settings.
isolated() {
  env -i PATH="$PATH" LANG=C.UTF-8 TERM="${TERM:-dumb}" NO_COLOR="${NO_COLOR:-}" \
    HOME="$demo/home" PERCH_HOME="$demo/perch" CODEX_API_KEY=sk-made-up-for-the-demo \
    PERCH_FAKE_SCRIPT="$demo/steps.json" "$@"
}

perch() { isolated "$bin/perch" "$@"; }

git() { isolated git --no-pager "$@"; }
