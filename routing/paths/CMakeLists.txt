# The gateway links this, so it needs no protobuf, gRPC or RocksDB.
perch_library(perch_pins
  SOURCES file_digest.cc manifest.cc pinned_program.cc virtual_environment.cc
  DEPENDS perch_hash absl::function_ref)
