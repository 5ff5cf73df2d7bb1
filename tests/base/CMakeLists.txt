perch_test(base_test
  SOURCES process_test.cc text_test.cc units_test.cc
  DEPENDS perch_base)
