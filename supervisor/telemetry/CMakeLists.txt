perch_library(perch_telemetry SOURCES log.cc DEPENDS perch_base spdlog::spdlog)
