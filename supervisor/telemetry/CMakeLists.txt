perch_library(perch_telemetry SOURCES family.cc log.cc metrics.cc rpc_methods.cc
  DEPENDS perch_config perch_wire PkgConfig::PROMETHEUS spdlog::spdlog)
