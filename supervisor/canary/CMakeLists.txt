add_subdirectory(corpus)
add_subdirectory(check)
