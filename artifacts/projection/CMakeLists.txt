file(GLOB excerpt_sources CONFIGURE_DEPENDS engine/*.cc formats/*.cc ranker/*.cc reports/*.cc
     secrets/*.cc)
perch_library(perch_excerpt
  SOURCES credentials.cc ${excerpt_sources}
  DEPENDS perch_base absl::flat_hash_map absl::flat_hash_set re2::re2)
# An indirect jump is slow where the CPU is kept from predicting it, as on many virtual machines.
target_compile_options(perch_excerpt PRIVATE -O2 -fno-jump-tables)
