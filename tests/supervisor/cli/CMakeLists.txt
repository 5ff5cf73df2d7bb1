perch_test(cli_test
  SOURCES command_line_test.cc output_test.cc run_request_test.cc traffic_test.cc
  DEPENDS perch_cli)
