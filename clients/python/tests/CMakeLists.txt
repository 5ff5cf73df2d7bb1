# The Python client's tests. The hermetic ones run its source under Debian's grpcio and protobuf.
cmake_path(GET CMAKE_CURRENT_SOURCE_DIR PARENT_PATH package)
set(stubs ${CMAKE_CURRENT_BINARY_DIR}/stubs)
file(GLOB protos CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/proto/perch/v1/*.proto)
add_custom_command(
  OUTPUT ${stubs}/perch/v1/session_pb2.py
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${stubs}
  COMMAND ${PERCH_PYTHON} ${package}/generate_stubs.py --protoc $<TARGET_FILE:protobuf::protoc>
          ${PROJECT_SOURCE_DIR}/proto ${stubs}
  DEPENDS ${protos} ${package}/generate_stubs.py)
add_custom_target(python_client_stubs DEPENDS ${stubs}/perch/v1/session_pb2.py)
add_dependencies(tests python_client_stubs)

add_test(NAME python_client WORKING_DIRECTORY ${package}
         COMMAND ${PERCH_PYTHON} -m pytest -q -n 3 --ignore=tests/install_test.py)
add_test(NAME python_client_install WORKING_DIRECTORY ${package}
         COMMAND ${PERCH_PYTHON} -m pytest -q -n 2 tests/install_test.py)
set(variables PERCH_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} PYTHONPATH=${package}/src:${stubs}
              PYTEST_PLUGINS=perch_client.pytest_plugin PYTHONDONTWRITEBYTECODE=1)
set_tests_properties(python_client python_client_install PROPERTIES
                     ENVIRONMENT "${variables}" TIMEOUT 1500 RUN_SERIAL ON)
set_tests_properties(python_client PROPERTIES LABELS e2e)
set_tests_properties(python_client_install PROPERTIES LABELS real)
