perch_library(perch_statistics SOURCES betting.cc comparison.cc)
target_compile_options(perch_statistics PRIVATE -O2)

perch_library(perch_canary
  SOURCES assignment.cc canary_spec.cc gates.cc report.cc units.cc
  DEPENDS perch_agent_launch perch_config perch_statistics)
perch_precompile(perch_canary)
