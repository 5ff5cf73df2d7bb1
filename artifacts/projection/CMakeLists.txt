file(GLOB excerpt_sources CONFIGURE_DEPENDS engine/*.cc formats/*.cc ranker/*.cc reports/*.cc)
perch_library(perch_excerpt
  SOURCES credentials.cc ${excerpt_sources}
  DEPENDS perch_base absl::flat_hash_map absl::flat_hash_set PkgConfig::RE2)
target_compile_options(perch_excerpt PRIVATE -O2)
