# Black-box tests of the built programs, through the CLI and through gRPC from another language.
set(stubs ${PROJECT_BINARY_DIR}/tests/python)
file(GLOB protos CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/proto/perch/v1/*.proto)
find_program(GRPC_PYTHON_PLUGIN grpc_python_plugin REQUIRED)
add_custom_command(
  OUTPUT ${stubs}/perch/v1/session_pb2.py
  COMMAND ${CMAKE_COMMAND} -E make_directory ${stubs}
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/proto --python_out=${stubs} --grpc_out=${stubs}
          --plugin=protoc-gen-grpc=${GRPC_PYTHON_PLUGIN} ${protos}
  DEPENDS ${protos})
add_custom_target(python_stubs DEPENDS ${stubs}/perch/v1/session_pb2.py)
add_dependencies(tests python_stubs perch perch-keeper perch-gateway perch-source-keeper
                 perch-fake-agent perch-fake-provider
                 perch-fake-proxy perch-fake-source)

# pytest_suite(NAME LABEL ARGUMENT...)
function(pytest_suite name label)
  add_test(NAME ${name} COMMAND ${PERCH_PYTHON} -m pytest -q ${ARGN}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES LABELS ${label} TIMEOUT 1500 RUN_SERIAL ON
    ENVIRONMENT "PERCH_TEST_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PYTHONDONTWRITEBYTECODE=1")
endfunction()

pytest_suite(e2e e2e -n 4 --ignore=real --ignore=cluster)
pytest_suite(cluster cluster -n 4 cluster)
pytest_suite(real_programs real -n 2 real)
