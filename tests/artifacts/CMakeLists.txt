perch_test(artifacts_test
  SOURCES grep_test.cc projection_test.cc store_test.cc stored_format_test.cc
  DEPENDS perch_projection)

add_subdirectory(projection)
