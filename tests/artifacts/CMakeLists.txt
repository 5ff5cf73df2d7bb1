perch_test(artifacts_test
  SOURCES projection_test.cc store_test.cc
  DEPENDS perch_projection)
