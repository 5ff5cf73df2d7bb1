add_subdirectory(cli)
add_subdirectory(sessions)
add_subdirectory(corpus)
add_subdirectory(telemetry)
