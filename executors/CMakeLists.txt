add_subdirectory(agents)
add_subdirectory(keeper)
