# What the daemon shares with the keeper.
perch_library(perch_keeper_protocol
  SOURCES cgroup.cc channel.cc leftovers.cc session_directory.cc
  DEPENDS perch_base perch_policy perch_proto)

perch_library(perch_keeper_core
  SOURCES capture.cc control.cc family.cc sidecar.cc spool.cc step.cc sweep.cc watchdog.cc
  DEPENDS perch_agent_events perch_keeper_protocol)

add_executable(perch-keeper main.cc)
target_link_libraries(perch-keeper PRIVATE perch_keeper_core)
target_compile_definitions(perch-keeper PRIVATE PERCH_VERSION="${PROJECT_VERSION}")
perch_link_lean(perch-keeper)
