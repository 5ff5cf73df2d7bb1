perch_library(perch_store
  SOURCES store/artifact_files.cc store/artifact_reader.cc store/artifact_store.cc
          store/artifact_writer.cc store/content_sniffer.cc store/grep.cc store/line_matcher.cc
          store/scrub.cc
  DEPENDS perch_database perch_event_loop perch_hash perch_proto re2::re2 PkgConfig::ZSTD)
set_source_files_properties(store/artifact_writer.cc store/content_sniffer.cc store/grep.cc
  store/line_matcher.cc PROPERTIES COMPILE_OPTIONS -O3)

add_subdirectory(projection)
add_subdirectory(caveman)

perch_library(perch_masked_text
  SOURCES projection/masked_text.cc
  DEPENDS perch_excerpt)

perch_library(perch_projection
  SOURCES projection/projection.cc
  DEPENDS perch_excerpt perch_masked_text perch_store)
