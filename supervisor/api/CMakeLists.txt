perch_library(perch_api
  SOURCES access_service.cc api_server.cc backup_service.cc
          artifact_service.cc canary_service.cc cluster_service.cc daemon_service.cc put_call.cc read_calls.cc scrape.cc scrub_call.cc
          serve.cc session_calls.cc session_service.cc style_service.cc
  DEPENDS perch_backup perch_cluster perch_dashboard perch_grpc perch_sessions ${GRPC_REFLECTION_LIBRARY})
target_link_libraries(perch_api INTERFACE $<TARGET_OBJECTS:perch_health_descriptor>)
add_dependencies(perch_api perch_health_descriptor)
target_compile_definitions(perch_api PRIVATE PERCH_VERSION="${PROJECT_VERSION}")
perch_precompile(perch_api <grpcpp/grpcpp.h>)
