perch_library(perch_store
  SOURCES store/artifact_reader.cc store/artifact_store.cc store/artifact_writer.cc
  DEPENDS perch_database perch_hash perch_proto PkgConfig::ZSTD)
set_source_files_properties(store/artifact_writer.cc PROPERTIES COMPILE_OPTIONS -O3)

perch_library(perch_projection
  SOURCES projection/credentials.cc projection/projection.cc
  DEPENDS perch_store PkgConfig::RE2)
