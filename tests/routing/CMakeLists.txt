perch_test(pins_test SOURCES pins_test.cc DEPENDS perch_pins)
target_compile_definitions(pins_test PRIVATE PERCH_PYTHON="${PERCH_PYTHON}")
perch_test(gateway_test
  SOURCES catalogue_test.cc gateway_test.cc wire_test.cc
  DEPENDS perch_gateway_core)
