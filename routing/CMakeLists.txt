add_subdirectory(http)
add_subdirectory(wire)
add_subdirectory(paths)
add_subdirectory(gateway)
