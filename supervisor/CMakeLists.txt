# These files take most of the time of an instrumented build, and little of a run.
if(PERCH_SANITIZE MATCHES address)
  add_compile_options(-O0)
endif()

add_subdirectory(telemetry)
add_subdirectory(workspace)
add_subdirectory(sessions)
add_subdirectory(client)
add_subdirectory(canary)
add_subdirectory(dashboard)
add_subdirectory(api)
add_subdirectory(cli)
