perch_test(archive_test
  SOURCES archive_test.cc s3_store_test.cc
  DEPENDS perch_archive)
