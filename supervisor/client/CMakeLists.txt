perch_library(perch_client
  SOURCES client.cc daemon_process.cc remote.cc
  DEPENDS perch_base perch_certificates perch_grpc perch_policy Threads::Threads)
