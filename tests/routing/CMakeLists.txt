perch_test(pins_test SOURCES pins_test.cc DEPENDS perch_pins)
target_compile_definitions(pins_test PRIVATE PERCH_PYTHON="${PERCH_PYTHON}")
perch_test(gateway_test
  SOURCES catalogue_test.cc gateway_test.cc wire_test.cc
  DEPENDS perch_gateway_core)
perch_test(canary_test SOURCES canary_test.cc statistics_test.cc DEPENDS perch_canary)
set_source_files_properties(statistics_test.cc PROPERTIES COMPILE_OPTIONS -O2)
