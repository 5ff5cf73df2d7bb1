perch_library(perch_client
  SOURCES client.cc daemon_process.cc
  DEPENDS perch_base perch_grpc perch_policy Threads::Threads)
