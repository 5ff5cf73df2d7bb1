file(GLOB excerpt_tests CONFIGURE_DEPENDS *_test.cc)
perch_test(excerpt_test SOURCES ${excerpt_tests} DEPENDS perch_excerpt)

add_executable(project-file driver.cc)
target_link_libraries(project-file PRIVATE perch_excerpt)
set_target_properties(project-file PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(tests project-file)
