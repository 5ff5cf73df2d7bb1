perch_library(perch_certificates SOURCES certificates.cc DEPENDS perch_hash)

perch_library(perch_access SOURCES gate.cc server_identity.cc start_policy.cc tokens.cc
  DEPENDS perch_certificates perch_config perch_database perch_workspace perch::grpc_library)
