add_subdirectory(sessions)
add_subdirectory(api)
add_subdirectory(cli)
