# The timed parts that Python would be too slow for. bench.py runs them.
add_executable(bench-latency latency.cc)
target_link_libraries(bench-latency PRIVATE perch_database perch_grpc)

add_executable(bench-fill fill.cc)
target_link_libraries(bench-fill PRIVATE perch_sessions)

# The dashboard's test fills a journal too.
add_dependencies(tests bench-fill)

add_executable(bench-relay relay.cc)
target_link_libraries(bench-relay PRIVATE perch_http)

add_executable(bench-calls calls.cc)
target_link_libraries(bench-calls PRIVATE perch_knowledge)

add_executable(bench-claims claims.cc)
target_link_libraries(bench-claims PRIVATE perch_base perch_grpc nlohmann_json::nlohmann_json)

set_target_properties(bench-latency bench-fill bench-relay bench-calls bench-claims PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_custom_target(benchmarks DEPENDS bench-latency bench-fill bench-relay bench-calls bench-claims)
add_dependencies(benchmarks python_stubs perch perch-keeper perch-gateway perch-fake-agent
                 perch-fake-provider perch-fake-proxy perch-source-keeper)
