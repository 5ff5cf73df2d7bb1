perch_library(perch_store
  SOURCES store/artifact_reader.cc store/artifact_store.cc store/artifact_writer.cc
          store/content_sniffer.cc store/grep.cc
  DEPENDS perch_database perch_hash perch_proto PkgConfig::RE2 PkgConfig::ZSTD Threads::Threads)
set_source_files_properties(store/artifact_writer.cc store/content_sniffer.cc store/grep.cc
  PROPERTIES COMPILE_OPTIONS -O3)

add_subdirectory(projection)
add_subdirectory(caveman)

perch_library(perch_projection
  SOURCES projection/projection.cc
  DEPENDS perch_excerpt perch_store)
