find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)
# Debian's interpreter, which is the one that sees Debian's pytest and grpcio.
find_program(PERCH_PYTHON python3 PATHS /usr/bin NO_DEFAULT_PATH REQUIRED)

add_custom_target(tests)

# perch_test(NAME SOURCES file... DEPENDS target...) declares one GoogleTest program.
function(perch_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;DEPENDS" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_DEPENDS} GTest::gmock_main rapidcheck)
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_dependencies(tests ${name})
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT RC_PARAMS=seed=1 TIMEOUT 300)
endfunction()

if(PERCH_SANITIZE STREQUAL thread)
  target_sources(perch PRIVATE tsan_ordering.cc)
endif()

add_subdirectory(base)
add_subdirectory(policy)
add_subdirectory(artifacts)
add_subdirectory(executors)
add_subdirectory(routing)
add_subdirectory(supervisor)
add_subdirectory(power_loss)
add_subdirectory(e2e)
add_subdirectory(bench)
add_subdirectory(${PROJECT_SOURCE_DIR}/clients/python/tests python_client)
