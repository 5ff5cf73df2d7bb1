perch_library(perch_archive
  SOURCES archive.cc archived_records.cc copier.cc loans.cc orphans.cc s3_store.cc signed_http.cc
          sweep.cc
  DEPENDS perch_sessions PkgConfig::XML ${CMAKE_DL_LIBS})
target_include_directories(perch_archive SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
