perch_library(perch_caveman
  SOURCES caveman_compressor.cc compress_call.cc helper_process.cc
  DEPENDS perch_excerpt perch_hash perch_store nlohmann_json::nlohmann_json)
