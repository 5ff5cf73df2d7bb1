add_subdirectory(paths)
