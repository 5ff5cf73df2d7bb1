perch_test(telemetry_test SOURCES telemetry_test.cc DEPENDS perch_telemetry nlohmann_json::nlohmann_json)
