perch_library(perch_wire
  SOURCES event_splitter.cc json.cc reply.cc request.cc
  DEPENDS perch_base absl::flat_hash_map simdjson::simdjson)
target_compile_options(perch_wire PRIVATE -O2)
