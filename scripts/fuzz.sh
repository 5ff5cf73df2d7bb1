# shellcheck shell=bash
# Builds and runs the libFuzzer programs of tests/fuzz.

# fuzz [SECONDS]
# Runs each for that long. The inputs they find stay in build/fuzz/corpus for the next run.
fuzz() {
  local seconds=${1:-60} name failed=()
  [[ $# -le 1 && $seconds =~ ^[1-9][0-9]{0,8}$ ]] || die "fuzz takes a number of seconds"
  need_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" clang-19 libclang-rt-19-dev llvm-19
  BUILD=build/fuzz
  # Clang warns of deprecations inside the standard library of gcc 12.
  configure -DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19 -DPERCH_FUZZ=ON \
    -DPERCH_BUILD_TESTS=ON -DPERCH_SANITIZE=address,undefined -DPERCH_WERROR=OFF
  compile excerpt_fuzzer event_stream_fuzzer
  /usr/bin/python3 -B tests/fuzz/write_seeds.py "$BUILD/corpus"
  for name in excerpt event_stream; do
    say "fuzzing $name for $seconds s"
    "$BUILD/bin/${name}_fuzzer" -max_total_time="$seconds" -max_len=8192 -timeout=20 -verbosity=0 \
      -print_funcs=0 -print_final_stats=1 -artifact_prefix="$BUILD/$name-" "$BUILD/corpus/$name" ||
      failed+=("$name")
  done
  ((${#failed[@]} == 0)) || die "failed: ${failed[*]}; the inputs are in $BUILD"
}
