# Apart, since the gateway links it too.
perch_library(perch_caveman_helper
  SOURCES helper_calls.cc helper_process.cc
  DEPENDS perch_hash nlohmann_json::nlohmann_json)

perch_library(perch_caveman
  SOURCES caveman_compressor.cc
  DEPENDS perch_caveman_helper perch_excerpt perch_store)
