add_subdirectory(corpus)
add_subdirectory(check)

perch_library(perch_canaries SOURCES canaries.cc canary_store.cc
  DEPENDS perch_canary perch_style_choice perch_database perch_hash perch_telemetry)

perch_library(perch_bench SOURCES bench/bench_file.cc bench/bench_runner.cc
  DEPENDS perch_canary perch_client perch_hash perch_workspace)
