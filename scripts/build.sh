# shellcheck shell=bash
# Configures and compiles into $BUILD.

BUILD=build

# One job per core, but no more than memory allows: a batch takes up to 1.5 GiB.
build_jobs() {
  local cores room
  cores=$(nproc)
  room=$(awk '/^MemAvailable:/ { print int($2 / 1572864) }' /proc/meminfo)
  echo $((room < 1 ? 1 : room < cores ? room : cores))
}

# configure CMAKE_OPTION...
configure() {
  local werror=OFF batch=${PERCH_BATCH:-}
  [[ ${CI:-} == true ]] && werror=ON
  # A tree keeps the choice that it has, since a change recompiles everything.
  [[ $BUILD != build || -f $BUILD/build.ninja ]] || batch=${batch:-ON}
  cmake -S . -B "$BUILD" -G Ninja --log-level=WARNING -DPERCH_WERROR=$werror \
    ${batch:+"-DPERCH_BATCH=$batch"} "$@"
}

# compile TARGET...
compile() {
  cmake --build "$BUILD" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(build_jobs)}" --target "$@"
}

build_programs() {
  need_packages "${BUILD_PACKAGES[@]}"
  # A tree that already offers the tests keeps them; `all` does not build them.
  if [[ -f $BUILD/build.ninja ]]; then
    configure
  else
    configure -DPERCH_BUILD_TESTS=OFF
  fi
  compile all
}

# build_with_tests CMAKE_OPTION...
# shellcheck disable=SC2120
build_with_tests() {
  need_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}"
  configure -DPERCH_BUILD_TESTS=ON "$@"
  compile all tests
}
