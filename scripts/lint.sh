# shellcheck shell=bash
# Formatters and linters.

# with_files PATTERN... -- COMMAND...
# Runs xargs with the files that match and that git does not ignore, committed or not.
with_files() {
  local patterns=() file
  while [[ $1 != -- ]]; do
    patterns+=("$1")
    shift
  done
  shift
  git ls-files -z --cached --others --exclude-standard -- "${patterns[@]}" |
    while IFS= read -r -d '' file; do
      if [[ -f $file ]]; then printf '%s\0' "$file"; fi
    done | xargs -0 --no-run-if-empty "$@"
}

need_formatters() {
  need_packages git clang-format-19
  need_buf
  need_python_tools
  need_js_tools
}

run_buf() { (cd proto && "$BUF" "$@"); }

run_prettier() {
  with_files 'supervisor/dashboard/*.'{js,mjs,ts,css,html,json} -- "$JS_BIN/prettier" \
    --print-width 100 --log-level warn "$@"
}

# Lists the build's batches of perch's own sources, and then each source that is in none.
list_units() {
  local batches
  mapfile -t batches < <(sed -n 's|^ *"file": "\(.*/Unity/.*\)",\?$|\1|p' build/compile_commands.json |
    grep -vF "$PWD/build/proto/")
  ((${#batches[@]} == 0)) || printf '%s\n' "${batches[@]}"
  with_files '*.cc' -- realpath --no-symlinks |
    grep -vxFf <(sed -n 's/^#include "\(.*\)"$/\1/p' "${batches[@]}" </dev/null)
}

# On the units that the build compiles. In a batched tree, that reads each library's headers once for
# a dozen files.
run_clang_tidy() {
  mkdir -p build/tidy
  # Clang cannot read gcc's precompiled headers, and the compiler's warnings are gcc's to judge.
  sed -E -e 's/ -Werror//; s/ -Winvalid-pch//; s/ --param=[^ ]*//' \
    -e 's/ -include (\\"[^"]*cmake_pch\.hxx\\"|[^ ]*cmake_pch\.hxx)//' \
    build/compile_commands.json >build/tidy/compile_commands.json
  list_units | xargs -d '\n' -n 1 -P "$(build_jobs)" clang-tidy-22 -p build/tidy --quiet \
    --config-file=.clang-tidy --extra-arg=-Wno-unknown-warning-option \
    --extra-arg=-fno-caret-diagnostics
}

# Two types of one name link without complaint, and then share each other's inline functions.
check_type_names() {
  # shellcheck disable=SC2016
  with_files '*.h' -- awk '
    $1 == "namespace" { scope = $2 }
    /^(class|struct) [A-Za-z0-9]+ .*[{]/ {
      name = scope "::" $2
      if (name in seen) { print name " is in both " seen[name] " and " FILENAME; clash = 1 }
      seen[name] = FILENAME
    }
    END { exit clash }'
}

# Strictly, against the stubs' types as a wheel has them.
check_client_types() {
  local python=$CLIENT_VENV/bin/python stubs=build/python-client-types package=clients/python
  rm -rf "$stubs"
  "$python" $package/generate_stubs.py proto "$stubs" &&
    MYPYPATH=$stubs:$package/src "$VENV/bin/mypy" --strict --python-executable "$python" \
      --cache-dir=build/mypy-client --no-error-summary \
      $package/{*.py,src,examples,tests/typing_check.py}
}

# check NAME COMMAND...
# Notes a failure and goes on, so that one run shows every problem.
check() {
  say "$1"
  "${@:2}" || failed_checks+=("$1")
}

lint() {
  local failed_checks=()
  need_formatters
  need_packages clang-tidy-22 shellcheck
  need_client_tools
  check clang-format with_files '*.cc' '*.h' -- clang-format-19 --dry-run --Werror
  check type-names check_type_names
  check honesty "$VENV/bin/python" scripts/honesty.py
  check buf-lint run_buf lint
  check buf-format run_buf format --diff --exit-code
  check ruff-check "$VENV/bin/ruff" check --quiet
  check ruff-format "$VENV/bin/ruff" format --quiet --diff
  check mypy with_files '*.py' ':!clients/python' -- "$VENV/bin/mypy" --cache-dir=build/mypy \
    --ignore-missing-imports --explicit-package-bases --no-error-summary
  check mypy-client check_client_types
  check prettier run_prettier --check
  check eslint "$JS_BIN/eslint" --config supervisor/dashboard/eslint.config.mjs \
    supervisor/dashboard/assets
  check tsc "$JS_BIN/tsc" --noEmit --checkJs --project supervisor/dashboard
  check shellcheck with_files dev .ci/run '*.sh' '*.bash' 'deploy/debian/p*' -- \
    shellcheck --external-sources
  # The rest need the compile commands and the generated headers.
  build_with_tests
  check compile-alone "$VENV/bin/python" scripts/compile_alone.py build
  check clang-tidy run_clang_tidy
  ((${#failed_checks[@]} == 0)) || die "failed: ${failed_checks[*]}"
}

format() {
  need_formatters
  with_files '*.cc' '*.h' -- clang-format-19 -i
  run_buf format --write
  run_prettier --write
  "$VENV/bin/ruff" check --quiet --select I --fix
  "$VENV/bin/ruff" format --quiet
}
