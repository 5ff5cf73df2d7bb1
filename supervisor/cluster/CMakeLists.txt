perch_library(perch_cluster
  SOURCES administration.cc artifact_routes.cc budget_shares.cc channel.cc claimer.cc cluster_node.cc
          etcd_client.cc front.cc inheritance.cc join_checks.cc joining.cc locator.cc loose_claims.cc
          merging.cc mirror.cc peer_server.cc placement.cc presence.cc roster.cc routes.cc
          run_publisher.cc session_routes.cc shared_changes.cc starter.cc uploading.cc
  DEPENDS perch_archive perch_grpc perch_http perch_peer_grpc perch_sessions)
target_compile_definitions(perch_cluster PRIVATE PERCH_VERSION="${PROJECT_VERSION}")
