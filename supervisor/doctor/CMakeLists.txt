perch_library(perch_doctor
  SOURCES agent_checks.cc certificate_checks.cc cluster_checks.cc daemon_checks.cc machine_checks.cc
  DEPENDS perch_certificates perch_knowledge perch_proxies perch_sessions)
target_compile_definitions(perch_doctor PRIVATE PERCH_VERSION="${PROJECT_VERSION}")
