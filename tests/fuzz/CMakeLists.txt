# perch_fuzzer(NAME LIBRARY) declares the libFuzzer program NAME_fuzzer. Without PERCH_FUZZ it is
# only compiled, with the tests, so that it keeps up with the code.
function(perch_fuzzer name library)
  if(PERCH_FUZZ)
    add_executable(${name}_fuzzer ${name}_fuzzer.cc)
    target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name}_fuzzer OBJECT ${name}_fuzzer.cc)
    add_dependencies(tests ${name}_fuzzer)
  endif()
  target_link_libraries(${name}_fuzzer PRIVATE ${library})
endfunction()

perch_fuzzer(excerpt perch_excerpt)
perch_fuzzer(event_stream perch_agent_events)
