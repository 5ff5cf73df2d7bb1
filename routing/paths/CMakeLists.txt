# The gateway links this, so it needs no protobuf, gRPC or RocksDB.
perch_library(perch_pins
  SOURCES file_digest.cc manifest.cc pinned_program.cc virtual_environment.cc
  DEPENDS perch_hash absl::function_ref)

perch_library(perch_proxies
  SOURCES caveman.cc headroom.cc proxy_kind.cc proxy_process.cc
  DEPENDS perch_caveman_helper perch_http perch_pins perch_policy perch_proto perch_wire)

perch_library(perch_pin_check SOURCES pin_check.cc DEPENDS perch_config perch_pins)
