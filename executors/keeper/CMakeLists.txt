# What the daemon shares with the keeper.
perch_library(perch_keeper_protocol
  SOURCES cgroup.cc channel.cc leftovers.cc session_directory.cc
  DEPENDS perch_base perch_policy perch_proto)

perch_library(perch_keeper_core
  SOURCES capture.cc control.cc family.cc spool.cc step.cc sweep.cc watchdog.cc
  DEPENDS perch_agent_events perch_keeper_protocol)

add_executable(perch-keeper main.cc)
target_link_libraries(perch-keeper PRIVATE perch_keeper_core)
# Loading thirty shared libraries would take most of a short session's time, and a page or more of each
# in every keeper. mold takes each symbol from the first library that has it, so archives go first.
if(PERCH_HAS_MOLD AND NOT PERCH_SANITIZE)
  get_filename_component(libraries ${Protobuf_LIBRARY} DIRECTORY)
  file(GLOB archives ${libraries}/libabsl_*.a ${libraries}/libprotobuf.a)
  target_link_options(perch-keeper PRIVATE ${archives} -static-libstdc++ -static-libgcc)
endif()
install(TARGETS perch-keeper)
